"""Checks queued URLs against the rules of the moment, which may have changed since."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from scrapy.exceptions import NotConfigured
from scrapy.http.request import NO_CALLBACK

from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.downloadermiddlewares.addresses import is_start
from scrapy_stormlike.fetching.refusals import Refused
from scrapy_stormlike.model import Visit
from scrapy_stormlike.urlfilters.shared import url_filters

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler


class RulesMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._chain = Runtime.of(crawler).shared(url_filters)
        if not any(each.checks_stored for each in self._chain.filters):
            raise NotConfigured

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        visit = visit_of(request)
        if _is_exempt(request, visit):
            return
        if rejection := self._chain.check_stored(request.url, visit.metadata):
            raise Refused(f"filtered: {rejection.filter}", f"Rejected by {rejection}")


def _is_exempt(request: Request, visit: Visit) -> bool:
    """Seeds and start requests are, as are the downloads of components, such as robots.txt."""
    if visit.private.get("seed") or request.callback is NO_CALLBACK:
        return True
    is_plain_link = visit.row is not None and visit.row.request is None
    return not is_plain_link and (request.dont_filter or is_start(request))
