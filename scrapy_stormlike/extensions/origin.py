"""Finding the crawler behind a response, for `Document.from_response`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary, ref

from scrapy import signals

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

_crawlers: WeakKeyDictionary[Request, ref[Crawler]] = WeakKeyDictionary()


def crawler_of(response: Response) -> Crawler | None:
    if response.request is None:
        return None
    if noted := _crawlers.get(response.request):
        return noted()
    spider = getattr(response.request.callback, "__self__", None)
    return getattr(spider, "crawler", None)


class OriginTracker:
    """Notes the crawler of requests whose callback does not give it away."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = ref(crawler)
        crawler.signals.connect(self._note, signals.response_received)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _note(self, request: Request) -> None:
        _crawlers[request] = self._crawler
