"""Making Python's garbage collector cheaper for a crawl."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING

from scrapy import Spider, signals
from scrapy.exceptions import NotConfigured

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.model import ReadyMade
from scrapy_stormlike.settings.crawl import TUNE_GC

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

# Much more would let dead pages pile up, since a parsed page is large but few objects.
_THRESHOLDS = (7_000, 5, 5)
# `StormSpider` leaves no page to the collector.
_STORM_THRESHOLDS = (20_000, 3, 3)


class GarbageTuner(Component):
    """By default Python collects several times a page, while that page's objects are all alive."""

    def __init__(self, crawler: Crawler) -> None:
        if not TUNE_GC(crawler.settings):
            raise NotConfigured
        self._before: tuple[int, int, int] | None = None
        crawler.signals.connect(self._tune, signals.spider_opened)
        crawler.signals.connect(self._restore, signals.spider_closed)

    def _tune(self, spider: Spider) -> None:
        if not gc.get_freeze_count():
            self._before = gc.get_threshold()
            # Modules and components live as long as the crawl, so no collection need visit them.
            gc.freeze()
            gc.set_threshold(*_STORM_THRESHOLDS if isinstance(spider, ReadyMade) else _THRESHOLDS)

    def _restore(self) -> None:
        if self._before is not None:
            gc.unfreeze()
            gc.set_threshold(*self._before)
