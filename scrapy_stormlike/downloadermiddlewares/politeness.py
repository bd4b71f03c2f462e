"""The last gate before the network: no request passes before its host is due."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from scrapy_stormlike._internals.requests import keep_out_of_http_cache
from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.frontier.seeding import address_of
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.fetching.politeness import ROBOTS_TXT_KEY, Politeness
from scrapy_stormlike.utils.urls import host_of

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response


class PolitenessMiddleware(Component):
    """An early request waits here, so that no middleware sees it twice."""

    def __init__(self, crawler: Crawler) -> None:
        self._politeness = Runtime.of(crawler).shared(Politeness)
        self._caches = crawler.settings.getbool("HTTPCACHE_ENABLED")

    async def process_request(self, request: Request) -> None:
        if host := host_of(request.url):
            name = self._politeness.slots.queue_of(request) or await asyncio.to_thread(
                address_of, host
            )
            await self._politeness.take_turn(request, name)

    def process_response(self, request: Request, response: Response) -> Response:
        self._politeness.note_end(request, answered=True)
        is_robots_failure = response.status >= 500 and ROBOTS_TXT_KEY in request.meta
        if self._caches and (response.status in {429, 503} or is_robots_failure):
            # Cached, a passing refusal would answer every retry and every later run.
            keep_out_of_http_cache(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._politeness.note_end(request)
