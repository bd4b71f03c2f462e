"""Cookies that are passed on through metadata, as in StormCrawler."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from scrapy.exceptions import NotConfigured

from scrapy_stormlike.downloadermiddlewares.lending import LendingMiddleware
from scrapy_stormlike.policy import cookies
from scrapy_stormlike.runtime import METADATA_KEY, visit_of
from scrapy_stormlike.settings.fetching import METADATA_COOKIES, PROTOCOL_PREFIX
from scrapy_stormlike.urls import host_of

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response


class MetadataCookiesMiddleware(LendingMiddleware):
    """Belongs just after `CookiesMiddleware`, whose cookies win by name."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not METADATA_COOKIES(crawler.settings):
            raise NotConfigured
        self._key = PROTOCOL_PREFIX(crawler.settings) + "set-cookie"

    def process_request(self, request: Request) -> None:
        metadata = visit_of(request).metadata
        if not metadata.get(self._key):
            return
        now = time.time()
        held = cookies.bind(metadata[self._key], host_of(request.url), now)
        metadata[self._key] = [cookie.text for cookie in held]
        request.meta[METADATA_KEY] = metadata
        due = cookies.to_send(held, request.url, now)
        self._lend_cookies(request, [cookie.pair for cookie in due])

    def process_response(self, request: Request, response: Response) -> Response:
        self._take_back(request)
        if received := response.headers.getlist(b"Set-Cookie"):
            metadata = request.meta[METADATA_KEY] = visit_of(request).metadata
            metadata[self._key] = cookies.merge(
                metadata.get(self._key, []),
                [value.decode(errors="replace") for value in received],
                host_of(request.url),
                time.time(),
            )
        return response
