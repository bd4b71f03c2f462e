"""Pausing a whole host when it answers 429 or 503."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from scrapy.utils.response import response_status_message

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.policy.pacing import LONG_PAUSE, retry_after
from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.fetching.politeness import Politeness
from scrapy_stormlike.fetching.refusals import Postponed
from scrapy_stormlike.utils.urls import host_of

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

logger = logging.getLogger(__name__)

PAUSES_KEY = "stormlike_pauses"

_FREE_PAUSES = 3
_MOST_STRIKES = 41
_MOST_STRIKES_IN_BATCH = 6
_CODES = frozenset({429, 503})


class PauseMiddleware(Component):
    """Sits just before the retry middleware, and needs `PolitenessMiddleware` to hold the host."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._politeness = Runtime.of(crawler).shared(Politeness)
        self._allowed = set(map(int, crawler.settings.getlist("HTTPERROR_ALLOWED_CODES")))

    def process_response(self, request: Request, response: Response) -> Request | Response:
        pace, visit = self._politeness.slots.pace_of(request), visit_of(request)
        if response.status not in _CODES or "cached" in response.flags:
            pace.strikes = 0
            return response
        header, date = (
            (response.headers.get(name) or b"").decode("latin-1")
            for name in ("Retry-After", "Date")
        )
        asked = retry_after(header, date, time.time())
        is_wanted = self._is_wanted(request, response.status)
        pauses = request.meta.get(PAUSES_KEY, 0)
        if asked is not None or not is_wanted:
            reason, most = f"HTTP {response.status}", self._most_strikes(response.status, pauses)
            seconds = self._politeness.pacer.back_off(pace, asked, time.monotonic(), reason, most)
            level = logging.WARNING if seconds > LONG_PAUSE else logging.INFO
            logger.log(
                level, "Pausing %s for %.0f s after %s.", host_of(request.url), seconds, reason
            )
            self._crawler.stats.inc_value("stormlike/pauses")
        if is_wanted or pauses >= _FREE_PAUSES:
            return response
        request.meta[PAUSES_KEY] = pauses + 1
        self._crawler.stats.inc_value("retry/count")
        self._crawler.stats.inc_value(
            f"retry/reason_count/{response_status_message(response.status)}"
        )
        if isinstance(visit, ScheduledVisit) and not (visit.solo or visit.in_memory):
            raise Postponed(f"HTTP {response.status}", last=True)
        return request.replace(dont_filter=True, priority=request.priority - 1)

    def _most_strikes(self, status: int, pauses: int) -> int:
        """A batch run must get through its retries, where an incremental one can come back."""
        if self._politeness.pacer.parks:
            return _MOST_STRIKES
        if pauses >= _FREE_PAUSES:
            return 1
        # A 503 often speaks of one page, and a 429 always of the host.
        return pauses + 1 if status == 503 else _MOST_STRIKES_IN_BATCH

    def _is_wanted(self, request: Request, status: int) -> bool:
        """Whether the spider has asked to deal with such an answer itself."""
        meta = request.meta
        if meta.get("dont_retry") or meta.get("handle_httpstatus_all"):
            return True
        handled = getattr(self._crawler.spider, "handle_httpstatus_list", self._allowed)
        return status in meta.get("handle_httpstatus_list", handled)
