from scrapy_playwright.page import PageMethod

from .spiders import Listing, number_in, product


class Playwright(Listing):
    name = "playwright"
    path = "/list/1"
    custom_settings = {
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "PLAYWRIGHT_DEFAULT_NAVIGATION_TIMEOUT": 0,
    }

    def parse(self, response):
        for index, link in enumerate(response.css("a.product::attr(href)").getall()):
            methods = [PageMethod("click", "button"), PageMethod("evaluate", "location.pathname")]
            meta = {
                "playwright": True,
                "playwright_page_methods": methods,
                "playwright_include_page": index == 0,
            }
            yield response.follow(f"/app/{number_in(link)}", self.parse_app, meta=meta)

    async def parse_app(self, response):
        item = product(response) | {"path": response.meta["playwright_page_methods"][1].result}
        if response.meta["playwright_include_page"]:
            item["live"] = await response.meta["playwright_page"].inner_text("h1")
            await response.meta["playwright_page"].close()
        yield item
