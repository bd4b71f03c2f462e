"""Spiders as teams write them, with no thought of the add-on."""

import json
from pathlib import Path

import scrapy
from scrapy.http import JsonRequest
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider


def product(response):
    return {"name": response.css("h1::text").get(), "price": response.css("b::text").get()}


def number_in(link):
    return int(link.rpartition("/")[2])


def output(settings, kind, name):
    return Path("out", kind, str(settings["WORKER"]), name)


class Base(scrapy.Spider):
    path = "/list/0"
    feed = "overwritten.jsonl"

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        path = output(settings, cls.name, cls.feed)
        path.parent.mkdir(parents=True, exist_ok=True)
        options = {"format": path.suffix[1:], "overwrite": path.stem == "overwritten"}
        settings.set("FEEDS", {str(path): options}, "spider")
        settings.setdict(settings["SITES"][cls.name], "spider")

    @property
    def site(self):
        return self.settings["SITE"]

    def output(self, name):
        return output(self.settings, self.name, name)

    async def start(self):
        yield scrapy.Request(self.site + self.path, dont_filter=True)

    def closed(self, reason):
        self.output("ending.json").write_text(json.dumps([reason]))


class Listing(Base):
    def parse(self, response):
        for link in response.css("a.product::attr(href)").getall():
            yield from self.visit(response, link)
        yield from response.follow_all(css="a.next", callback=self.parse)

    def visit(self, response, link):
        yield response.follow(link, self.parse_product)

    def parse_product(self, response, **known):
        yield product(response) | known


class Pagination(Listing):
    name = "pagination"
    feed = "overwritten.json"

    def visit(self, response, link):
        known = {"heading": response.css("h1::text").get()}
        yield response.follow(link, self.parse_product, cb_kwargs=known)


class Tokens(Listing):
    name = "tokens"
    path = "/signed/0"
    feed = "extended.csv"

    def parse_product(self, response):
        yield product(response) | {"url": response.url}


class Login(Listing):
    name = "login"
    feed = "overwritten.xml"

    async def start(self):
        yield scrapy.Request(self.site + "/login", self.log_in, dont_filter=True)

    def log_in(self, response):
        form = {"user": "ann", "csrf": response.css("input::attr(value)").get()}
        yield scrapy.FormRequest(response.url, formdata=form, callback=self.parse)


class Accounts(Base):
    """Asks for the same URLs with two cookie jars."""

    name = "accounts"

    async def start(self):
        for user in ("ann", "bob"):
            meta = {"cookiejar": user}
            yield scrapy.Request(self.site + "/login", self.log_in, meta=meta, dont_filter=True)

    def log_in(self, response):
        user = response.meta["cookiejar"]
        form = {"user": user, "csrf": response.css("input::attr(value)").get()}
        meta = {"cookiejar": user}
        yield scrapy.FormRequest(response.url, formdata=form, meta=meta, dont_filter=True)

    def parse(self, response):
        meta = {"cookiejar": response.meta["cookiejar"]}
        yield from response.follow_all(
            css="a.product", callback=self.parse_offer, meta=meta, dont_filter=True
        )

    def parse_offer(self, response):
        yield product(response) | {"jar": response.meta["cookiejar"]}


class Api(Base):
    name = "api"
    feed = "extended.jsonl"

    def ask(self, page):
        return JsonRequest(self.site + "/api", data={"page": page}, cb_kwargs={"page": page})

    async def start(self):
        yield self.ask(0)

    def parse(self, response, page):
        yield from response.json()["products"]
        if response.json()["more"]:
            yield self.ask(page + 1)


class Rules(Base, CrawlSpider):
    name = "rules"
    feed = "overwritten.csv"
    rules = [Rule(LinkExtractor("/list/")), Rule(LinkExtractor("/product/"), "parse_product")]

    def parse_product(self, response):
        yield product(response) | {"text": response.meta["link_text"]}


class Sitemap(Base, SitemapSpider):
    name = "sitemap"

    async def start(self):
        self.sitemap_urls = [self.site + "/robots.txt"]
        async for request in SitemapSpider.start(self):
            yield request

    def parse(self, response):
        yield product(response)


class State(Listing):
    """A callback leaves a token on the spider."""

    name = "state"
    token = None

    async def start(self):
        yield scrapy.Request(self.site + "/token", self.keep_token, dont_filter=True)

    def keep_token(self, response):
        self.token = response.text
        yield response.follow(self.path)

    def visit(self, response, link):
        url = f"/stock/{number_in(link)}"
        yield response.follow(url, self.parse_stock, headers={"X-Token": self.token})

    def parse_stock(self, response):
        yield response.json() | {"kept": self.token}


class Totals(Listing):
    """Sums up on the spider, and asks for one more page once all else is done."""

    name = "totals"
    total = 0
    has_asked = False

    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.idle, scrapy.signals.spider_idle)
        return spider

    def parse_product(self, response):
        self.total += int(product(response)["price"])

    def idle(self):
        if not self.has_asked:
            self.has_asked = True
            self.crawler.engine.crawl(scrapy.Request(self.site + "/token", self.report))

    def report(self, response):
        yield {"total": self.total, "token": response.text}


class StartItems(Listing):
    name = "start_items"

    async def start(self):
        yield {"name": "first"}
        yield scrapy.Request(self.site + self.path)
        yield {"name": "last"}


class Siblings(Listing):
    """Three requests fill in one item, and the last of them yields it."""

    name = "siblings"

    def parse_product(self, response):
        item = product(response) | {"parts": {}}
        for part in range(3):
            url = f"/part/{number_in(response.url)}/{part}"
            yield response.follow(url, self.parse_part, meta={"item": item})

    def parse_part(self, response):
        item = response.meta["item"]
        item["parts"][response.url] = response.css("b::text").get()
        if len(item["parts"]) == 3:
            yield item


class Inline(Listing):
    name = "inline"

    async def parse_product(self, response):
        request = response.follow(f"/stock/{number_in(response.url)}")
        yield product(response) | (await self.crawler.engine.download_async(request)).json()


class Errbacks(Listing):
    name = "errbacks"

    def visit(self, response, link):
        url = f"/unreliable/{number_in(link)}"
        yield response.follow(url, self.parse_product, errback=self.failed)

    def failed(self, failure):
        response = getattr(failure.value, "response", None)
        yield {"failed": failure.request.url, "status": response and response.status}


class Buffering(Listing):
    name = "buffering"
    custom_settings = {"ITEM_PIPELINES": {"bot.pipelines.Buffering": 1}}


class Overwriting(Listing):
    name = "overwriting"
    custom_settings = {"ITEM_PIPELINES": {"bot.pipelines.Overwriting": 1}}


class Deduplicating(Pagination):
    name = "deduplicating"
    custom_settings = {"ITEM_PIPELINES": {"bot.pipelines.Deduplicating": 1}}

    def parse_product(self, response, heading):
        yield {"band": int(product(response)["price"]) // 30, "heading": heading}


class Media(Listing):
    name = "media"
    custom_settings = {
        "ITEM_PIPELINES": {
            "scrapy.pipelines.files.FilesPipeline": 1,
            "scrapy.pipelines.images.ImagesPipeline": 2,
            "bot.pipelines.WithoutStatus": 3,
        },
        "FILES_STORE": "files",
        "IMAGES_STORE": "images",
    }

    def parse_product(self, response):
        number = number_in(response.url)
        yield product(response) | {
            "file_urls": [f"{self.site}/manual/{number}", f"{self.site}/manual/99"],
            "image_urls": [f"{self.site}/photo/{number}"],
        }


class Proxies(Listing):
    name = "proxies"
    custom_settings = {
        "DOWNLOADER_MIDDLEWARES": {
            "rotating_proxies.middlewares.RotatingProxyMiddleware": 610,
            "rotating_proxies.middlewares.BanDetectionMiddleware": 620,
        },
        # Its own retry of a banned robots.txt would wait for that same robots.txt.
        "ROBOTSTXT_OBEY": False,
    }


class ZyteApi(Listing):
    name = "zyte_api"

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        settings["ADDONS"].update({"scrapy_poet.Addon": 300, "scrapy_zyte_api.Addon": 500})
        settings.set("ZYTE_API_KEY", "key", "spider")
