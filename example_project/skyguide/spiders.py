"""Two ways to crawl the demo site, which `python demo.py --serve` serves."""

import scrapy

from scrapy_stormlike import StormSpider


class ObjectsSpider(scrapy.Spider):
    """An ordinary spider. The add-on makes it resume after a kill, recrawl and share its work."""

    name = "objects"
    site = "http://127.0.0.1:8765/"
    custom_settings = {"DOWNLOAD_DELAY": 0.2}

    async def start(self):
        yield scrapy.Request(self.site)

    def parse(self, response):
        yield from response.follow_all(css="ul.objects a", callback=self.parse_object)

    def parse_object(self, response):
        yield {
            "url": response.url,
            "name": response.css("h1::text").get(),
            "kind": response.css("dd.kind::text").get(),
            "distance": response.css("dd.distance::text").get(),
        }


class GuideSpider(StormSpider):
    """The ready-made spider, run by StormCrawler's files. They are found inside the package."""

    name = "guide"
    seeds = "conf/seeds.txt"
    custom_settings = {
        "STORMLIKE_CONF": "conf/crawler-conf.yaml",
        "STORMLIKE_INDEX_URL": "sqlite:///guide.db",
    }
