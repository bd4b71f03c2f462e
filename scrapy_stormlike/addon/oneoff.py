"""A crawl that fetches as the real one would, and stores nothing."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from scrapy import Spider
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.settings import BaseSettings, Settings, default_settings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.spider import StormSpider

T = TypeVar("T")

_STORING_NOTHING: dict[str, Any] = {
    "FEEDS": {},
    "FEED_URI": None,
    "HTTPCACHE_ENABLED": False,
    "ITEM_PIPELINES": {},
    "JOBDIR": None,
    "SCHEDULER": default_settings.SCHEDULER,
    "DUPEFILTER_CLASS": default_settings.DUPEFILTER_CLASS,
    "STORMLIKE_INDEX_URL": "",
    "STORMLIKE_WARC_DIR": "",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


def run_one_off(
    spider: type[Spider], settings: Settings, work: Callable[[Crawler], Awaitable[T]]
) -> T:
    """Await `work` in a crawl with the settings of `spider`. This runs the reactor."""
    results: list[T] = []
    errors: list[Exception] = []

    # It stands in for the spider, whose own code may need arguments or have effects.
    class StandIn(StormSpider if issubclass(spider, StormSpider) else Spider):  # type: ignore[misc]
        name = getattr(spider, "name", None) or "stormlike"
        _stormlike_one_off = True

        @classmethod
        def update_settings(cls, settings: BaseSettings) -> None:
            spider.update_settings(settings)
            add_component(settings, "Addon", 100)
            settings.setdict(_STORING_NOTHING, "cmdline")

        async def start(self) -> AsyncIterator[Any]:
            try:
                results.append(await work(self.crawler))
            except Exception as error:
                errors.append(error)
            return
            yield

    process = AsyncCrawlerProcess(settings)
    crawl = process.crawl(StandIn)
    process.start()
    if crawl.done():
        crawl.result()
    if errors:
        raise errors[0]
    if not results:
        raise StormlikeError("The command was stopped before it had an answer.")
    return results[0]
