"""Keeps `noindex` pages out of `StormSpider`'s feeds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from scrapy.exceptions import DropItem

from scrapy_stormlike.document import Document
from scrapy_stormlike.model import flag

if TYPE_CHECKING:
    from scrapy.crawler import Crawler


class NoIndex(DropItem):
    """Unlike other drops, it leaves no doubt about what the page holds."""


class NoIndexPipeline:
    """Belongs after the index, which must see such a page to delete its document."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.stats is not None
        self._stats = crawler.stats

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: Any) -> Any:
        if isinstance(item, Document) and flag(item.metadata or {}, "robots.noIndex"):
            self._stats.inc_value("stormlike/skipped/noindex")
            raise NoIndex("The page says noindex", log_level="DEBUG")
        return item
