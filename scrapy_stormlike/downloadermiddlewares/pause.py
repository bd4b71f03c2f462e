"""Pausing a whole host when it answers 429 or 503."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING, Self

from scrapy_stormlike.downloadermiddlewares.politeness import Politeness
from scrapy_stormlike.policy.pacing import LONG_PAUSE, retry_after
from scrapy_stormlike.refusals import Postponed
from scrapy_stormlike.runtime import Runtime, visit_of
from scrapy_stormlike.urls import host_of

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

logger = logging.getLogger(__name__)

PAUSES_KEY = "stormlike_pauses"

_FREE_PAUSES = 3
_CODES = frozenset({429, 503})


class PauseMiddleware:
    """Sits just before the retry middleware, and needs `PolitenessMiddleware` to hold the host."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._politeness = Runtime.of(crawler).shared(Politeness)
        self._allowed = set(map(int, crawler.settings.getlist("HTTPERROR_ALLOWED_CODES")))

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        pace = self._politeness.pace_of(request)
        if response.status not in _CODES or "cached" in response.flags:
            pace.strikes = 0
            return response
        header, date = (
            (response.headers.get(name) or b"").decode("latin-1")
            for name in ("Retry-After", "Date")
        )
        asked = retry_after(header, date, time.time())
        is_wanted = self._is_wanted(request, response.status)
        if asked is not None or not is_wanted:
            reason = f"HTTP {response.status}"
            seconds = self._politeness.pacer.back_off(pace, asked, time.monotonic(), reason)
            level = logging.WARNING if seconds > LONG_PAUSE else logging.INFO
            logger.log(
                level, "Pausing %s for %.0f s after %s.", host_of(request.url), seconds, reason
            )
            assert self._crawler.stats is not None
            self._crawler.stats.inc_value("stormlike/pauses")
        pauses = request.meta.get(PAUSES_KEY, 0)
        if is_wanted or pauses >= _FREE_PAUSES:
            return response
        request.meta[PAUSES_KEY] = pauses + 1
        if visit_of(request).row is not None:
            raise Postponed(f"HTTP {response.status}", last=True)
        return request.replace(dont_filter=True, priority=request.priority - 1)

    def _is_wanted(self, request: Request, status: int) -> bool:
        """Whether the spider has asked to deal with such an answer itself."""
        meta = request.meta
        if meta.get("dont_retry") or meta.get("handle_httpstatus_all"):
            return True
        handled = getattr(self._crawler.spider, "handle_httpstatus_list", self._allowed)
        return status in meta.get("handle_httpstatus_list", handled)
