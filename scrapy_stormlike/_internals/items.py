"""Adding an item from within a pipeline, for which Scrapy has no documented way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import scrapy
from scrapy.core.scraper import Scraper

from scrapy_stormlike.errors import ConfigError

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

if not hasattr(Scraper, "start_itemproc_async"):
    raise ConfigError(f"Parse filters do not work with Scrapy {scrapy.__version__}.")


async def send_item(crawler: Crawler, item: Any) -> None:
    """Take `item` through all pipelines and on to the feeds."""
    assert crawler.engine is not None
    await crawler.engine.scraper.start_itemproc_async(item, response=None)
