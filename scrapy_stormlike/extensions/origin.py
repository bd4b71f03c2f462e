"""Finding the crawler behind a response, for `Document.from_response`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self
from weakref import ref

from scrapy import signals

from scrapy_stormlike.core.runtime import request_crawlers

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler


class OriginTracker:
    """Notes the crawler of requests whose callback does not give it away."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = ref(crawler)
        crawler.signals.connect(self._note, signals.response_received)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _note(self, request: Request) -> None:
        request_crawlers[request] = self._crawler
