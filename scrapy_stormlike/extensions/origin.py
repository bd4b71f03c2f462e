"""Finding the crawler behind a response, for `Document.from_response`."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import ref

from scrapy import signals

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.runtime import request_crawlers

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler


class OriginTracker(Component):
    """Notes the crawler of requests whose callback does not give it away."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = ref(crawler)
        crawler.signals.connect(self._note, signals.response_received)

    def _note(self, request: Request) -> None:
        request_crawlers[request] = self._crawler
