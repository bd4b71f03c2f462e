"""A slot or delay that a late downloader middleware sets holds as in stock Scrapy."""

import threading
from collections import Counter

import pytest

from tests.differential.shop import extract
from tests.support.project import ADDON

PAGES = 24
# Without any delay, Scrapy itself lets a few too many into a slot.
DELAY = 0.01

SPIDER = """
class Pages(scrapy.Spider):
    name = "pages"

    async def start(self):
        for url in self.settings["URLS"]:
            yield scrapy.Request(url)

    def parse(self, response):
        yield {"url": response.url}

class OneAccount:
    def process_request(self, request):
        request.meta["download_slot"] = "account"
"""


class Overlap:
    """Keeps each request open until `wanted` have been open together, and a little longer."""

    def __init__(self, wanted):
        self.wanted, self.most = wanted, Counter()
        self._open, self._changed = Counter(), threading.Condition()

    def answer(self, name):
        def serve(hit):
            with self._changed:
                self._open.update([name, "all"])
                self.most |= self._open
                self._changed.notify_all()
                self._changed.wait_for(lambda: self.most["all"] >= self.wanted, timeout=2)
                # Time for one too many to arrive.
                self._changed.wait_for(lambda: self.most["all"] > self.wanted, timeout=0.05)
                self._open.subtract([name, "all"])
            return "page"

        return serve


@pytest.fixture(params=[{}, ADDON], ids=["stock", "add-on"])
def crawl(request, project):
    def crawl(sites, addons=None, **settings):
        urls = [sites[number % len(sites)].url(f"/{number}") for number in range(PAGES)]
        project.spiders(SPIDER)
        project.configure(ADDONS=request.param | (addons or {}), URLS=urls, **settings)
        project.crawl("pages")
        assert sorted(item["url"] for item in project.items()) == sorted(urls)

    return crawl


def test_each_rotating_proxy_is_a_slot(crawl, web):
    site, overlap = web.site(), Overlap(2)
    proxies = [web.site(other=overlap.answer(number)).url("") for number in range(3)]
    crawl(
        [site],
        DOWNLOADER_MIDDLEWARES={"rotating_proxies.middlewares.RotatingProxyMiddleware": 610},
        ROTATING_PROXY_LIST=proxies,
        CONCURRENT_REQUESTS=PAGES,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
        DOWNLOAD_DELAY=DELAY,
    )
    assert overlap.most["all"] > 1
    assert all(overlap.most[number] <= 1 for number in range(3))
    assert not site.hits


def test_zyte_api_lifts_the_delay(crawl, web):
    site, overlap = web.site(), Overlap(4)
    api = web.site(other=lambda hit: extract(hit, overlap.answer("api")))
    crawl(
        [site],
        {"scrapy_poet.Addon": 300, "scrapy_zyte_api.Addon": 500},
        ZYTE_API_URL=api.url(),
        ZYTE_API_KEY="key",
        ZYTE_API_PRESERVE_DELAY=False,
        DOWNLOAD_DELAY=5,
        CONCURRENT_REQUESTS_PER_DOMAIN=4,
    )
    assert overlap.most["api"] >= 4
    assert not site.hits


def test_one_slot_can_span_hosts(crawl, web):
    overlap = Overlap(2)
    crawl(
        [web.site(other=overlap.answer(number)) for number in range(3)],
        DOWNLOADER_MIDDLEWARES={"bot.spiders.OneAccount": 990},
        DOWNLOAD_SLOTS={"account": {"concurrency": 2, "delay": DELAY}},
    )
    assert overlap.most["all"] == 2
