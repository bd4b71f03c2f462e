"""Whether a spider has begun to close. Scrapy's signals tell only when it has finished."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy.crawler import Crawler


def is_closing(crawler: Crawler) -> bool:
    # Should the attribute go, a stop by signal is still seen.
    slot = getattr(crawler.engine, "_slot", None)
    return not crawler.crawling or getattr(slot, "closing", None) is not None
