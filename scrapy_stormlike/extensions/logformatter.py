"""`StormSpider`'s log lines about each page."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, Self

from scrapy.logformatter import LogFormatter, LogFormatterResult

from scrapy_stormlike.document import Document

if TYPE_CHECKING:
    from scrapy.crawler import Crawler


class PageLogFormatter(LogFormatter):
    """Logs a document by its title, and builds no line that `LOG_LEVEL` would throw away."""

    _is_verbose = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        formatter = super().from_crawler(crawler)
        formatter._is_verbose = crawler.settings["LOG_LEVEL"] in {"DEBUG", logging.DEBUG, 0}
        return formatter

    def crawled(self, *args: Any, **kwargs: Any) -> LogFormatterResult | None:  # type: ignore[override]
        return super().crawled(*args, **kwargs) if self._is_verbose else None

    def scraped(self, item: Any, *args: Any, **kwargs: Any) -> LogFormatterResult | None:  # type: ignore[override]
        if not self._is_verbose:
            return None
        shown = f"Document({item.title[:80]!r})" if isinstance(item, Document) else item
        return super().scraped(shown, *args, **kwargs)
