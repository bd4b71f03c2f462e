"""`StormSpider`'s shorter ways through Scrapy hide nothing from a project's own code."""

import json

from tests.support.web import page

SPIDER = """
import json
from collections import Counter
from pydispatch import dispatcher
from scrapy import signals

SEEN = Counter()
NAMES = '''request_reached_downloader headers_received bytes_received response_downloaded
    request_left_downloader response_received item_scraped'''.split()

class Early:
    async def process_request(self, request):
        SEEN["early", "User-Agent" in request.headers] += 1

    def process_response(self, request, response):
        return response.replace(body=response.body.replace(b"late", b"late early"))

class Late:
    def process_request(self, request, spider):
        SEEN["late", "User-Agent" in request.headers] += 1

    async def process_response(self, request, response):
        return response.replace(body=response.body.replace(b"words", b"words late"))

class Site(StormSpider):
    name = "site"
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {Early: 450, Late: 650}}

    async def start(self):
        for name in NAMES[1:]:
            self.crawler.signals.connect(self.note, getattr(signals, name))
        dispatcher.connect(self.note, signals.request_reached_downloader)
        async for output in super().start():
            yield output

    def note(self, signal):
        SEEN[next(name for name in NAMES if getattr(signals, name) is signal), True] += 1

    async def parse(self, response):
        async for document in super().parse(response):
            yield document
        if response.url.endswith("/b"):
            raise ValueError("after the document")

    def closed(self, reason):
        print(json.dumps({f"{name} {value}": count for (name, value), count in SEEN.items()}))
"""


def test_middlewares_and_signals_see_every_request_in_order(project, web):
    site = web.site({"/": page("/a", "/b", text="words"), "/a": page(text="words"), "/b": "<p>b"})
    project.spiders(SPIDER)
    run = project.crawl("site", "-a", f"seeds={site.url()}")
    seen = json.loads(run.out)
    assert seen.pop("item_scraped True") == 3
    assert seen.pop("bytes_received True") >= 3
    assert (seen["early False"], seen["late True"], len(seen)) == (4, 4, 7)
    assert set(seen.values()) == {4}
    assert sum("words late early" in item["text"] for item in project.items()) == 2
    assert "ValueError: after the document" in run.log
    assert project.export()[site.url("/b")]["status"] == "ERROR"


FAILING = """
from scrapy.spidermiddlewares.httperror import HttpError

class Site(StormSpider):
    name = "site"

    async def parse(self, response):
        async for document in super().parse(response):
            yield document
        if response.url.endswith("/a"):
            raise HttpError(response, "Scrapy's middleware takes this one")
        if response.url.endswith("/b"):
            raise ValueError("after the document")
"""


def test_a_callbacks_exceptions_reach_scrapys_middlewares_and_then_the_log(project, web):
    site = web.site({"/": page("/a", "/b", text="one"), "/a": page(text="two"), "/b": "<p>b"})
    project.spiders(FAILING)
    run = project.crawl("site", "-a", f"seeds={site.url()}")
    assert len(project.items()) == 3
    assert "ValueError: after the document" in run.log
    assert run.log.count("Spider error processing") == 1
    statuses = [project.export()[site.url(path)]["status"] for path in ("/a", "/b")]
    assert statuses == ["FETCHED", "ERROR"]
