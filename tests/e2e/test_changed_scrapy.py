"""A Scrapy that is not as the add-on expects gives a message, and never a hang or a guess."""

import pytest
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies

from scrapy_stormlike import Addon
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import ConfigError

SPIDER = """
class Own(scrapy.Spider):
    name = "own"
    start_urls = ["data:,a"]

    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.change, scrapy.signals.spider_opened)
        return spider

    async def change(self):
        engine = self.crawler.engine
        {change}

    def parse(self, response):
        yield {{"url": response.url}}
"""
CHANGES = {
    "_slot.inprogress": "engine._slot.remove_request = engine._slot.inprogress.discard",
    "_handle_downloader_output": "del engine._handle_downloader_output",
    "_start": "engine._start = self.start()",
    "close_spider_async": "del engine.scraper.close_spider_async",
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_hook_that_is_no_longer_called_is_named(project, name):
    project.spiders(SPIDER.format(change=CHANGES[name]))
    log = project.start("crawl", "own").wait(code=1, timeout=60).log
    assert f".{name}, which this version of scrapy-stormlike relies on" in log


def load_addon(spider=None, **settings):
    crawler = Crawler(Spider, settings)
    crawler.spider = spider
    Addon(crawler).update_settings(crawler.settings)
    return crawler


def test_scrapy_without_a_reactor_is_refused():
    with pytest.raises(ConfigError, match="Remove TWISTED_REACTOR_ENABLED"):
        load_addon(Spider("own"), TWISTED_REACTOR_ENABLED=False)


def test_arguments_count_where_add_ons_load_before_the_spider_is_built():
    crawler = load_addon()
    crawler._create_spider("own", country="de")
    assert Runtime.of(crawler).arguments == {"0": "own", "country": "de"}


def test_a_crawl_whose_arguments_are_lost_needs_a_name():
    with pytest.raises(ConfigError, match="name this one with STORMLIKE_CRAWL"):
        load_addon(Spider("own", country="de"))
    assert Runtime.of(load_addon(Spider("own"), STORMLIKE_CRAWL="de")).arguments == {}


def test_cookies_are_judged_by_the_bundled_suffix_list(monkeypatch):
    monkeypatch.setattr(cookies, "_split_domain", None)
    load_addon()
    assert not cookies._split_domain.suffix_list_urls
    assert cookies._is_public_domain("github.io") and not cookies._is_public_domain("a.github.io")
