"""Passes the requests that callbacks yield through the URL filters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy.exceptions import NotConfigured
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.settings.filters import URL_FILTERS
from scrapy_stormlike.urlfilters import Rejection
from scrapy_stormlike.urlfilters.shared import url_filters

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response


class UrlFilterMiddleware(BaseSpiderMiddleware):
    """Start requests and `dont_filter` ones pass, as they do Scrapy's offsite check."""

    def __init__(self, crawler: Crawler) -> None:
        if not URL_FILTERS(crawler.settings):
            raise NotConfigured
        super().__init__(crawler)
        self._chain = Runtime.of(crawler).shared(url_filters)

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if response is None or request.dont_filter:
            return request
        assert response.request is not None
        depth = [str(response.meta.get("depth", 0))]
        metadata = {**visit_of(response.request).metadata, "depth": depth}
        # A form that posts to its own page is no link to itself, but it may be off the site.
        source = response.url if request.method == "GET" else f"{response.url}#form"
        url = self._chain.apply(request.url, source, metadata)
        if isinstance(url, Rejection):
            return None
        try:
            return request if url == request.url else request.replace(url=url)
        except ValueError:
            self._chain.on_rejection(url, Rejection("rewriting", "not a URL"))
            return None
