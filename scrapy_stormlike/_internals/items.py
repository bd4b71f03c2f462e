"""Adding an item from within a pipeline, for which Scrapy has no documented way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapy.core.scraper import Scraper

from scrapy_stormlike._internals import require

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

require(Scraper, "start_itemproc_async")


async def send_item(crawler: Crawler, item: Any) -> None:
    """Take `item` through all pipelines and on to the feeds."""
    await crawler.engine.scraper.start_itemproc_async(item, response=None)
