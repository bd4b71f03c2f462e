"""Asking only for what has changed."""

from __future__ import annotations

from email.utils import format_datetime
from typing import TYPE_CHECKING

from scrapy.exceptions import NotConfigured

from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.downloadermiddlewares.contentlimit import TRIMMED_KEY
from scrapy_stormlike.downloadermiddlewares.lending import LendingMiddleware
from scrapy_stormlike.model import Status, Visit, first
from scrapy_stormlike.settings.credentials import is_header
from scrapy_stormlike.settings.fetching import CONDITIONAL_GET, PROTOCOL_PREFIX
from scrapy_stormlike.sinks.indexers.changes import VALIDATORS
from scrapy_stormlike.utils.dates import parse_date

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_LONGEST = 500


def http_date(text: str) -> str | None:
    """An HTTP or ISO date as an HTTP date."""
    date = parse_date(text)
    return format_datetime(date, usegmt=True) if date else None


class ConditionalGetMiddleware(LendingMiddleware):
    """Belongs after `RequestMetadataMiddleware`, which may change the method."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not CONDITIONAL_GET(crawler.settings):
            raise NotConfigured
        prefix = PROTOCOL_PREFIX(crawler.settings)
        self._etag_keys = (prefix + "etag", "etag")
        self._date_keys = (prefix + "last-modified", "last-modified")
        Runtime.of(crawler).visit_listeners.append(self._visited)

    def process_request(self, request: Request) -> None:
        if request.method == "GET" and (validators := self._validators(request)):
            conditions = {
                condition: value.encode("latin-1", "replace")
                for name, condition in _CONDITIONS.items()
                if (value := validators.get(name))
                and is_header(condition, value)
                and condition not in request.headers
            }
            self._lend(request, conditions)

    def process_response(self, request: Request, response: Response) -> Response:
        self._take_back(request)
        if response.status != 200 and response.status != 304:
            return response
        private = visit_of(request).private
        validators = dict(private.pop(VALIDATORS, {}))
        if response.status == 200:
            validators.clear()
        for name in _CONDITIONS:
            if (value := response.headers.get(name)) and len(value) <= _LONGEST:
                validators[name] = value.decode("latin-1")
        # Another try may get further than a download that stalled or broke off.
        whole = request.meta.get(TRIMMED_KEY) != "time" and "dataloss" not in response.flags
        if validators and whole and request.method == "GET":
            private[VALIDATORS] = validators
        return response

    def _validators(self, request: Request) -> dict[str, str | None] | None:
        visit = visit_of(request)
        row, metadata = visit.row, visit.metadata
        if row and row.status is Status.FETCHED:
            if VALIDATORS in row.private:
                # If they are gone from the visit, another component wants the whole page.
                return visit.private.get(VALIDATORS)
        elif (
            (row and row.status is not Status.DISCOVERED)
            # The metadata came with another URL's `meta`, and describes that URL.
            or "fetch.statusCode" in metadata
            or "redirect_urls" in request.meta
        ):
            return None
        etag, date = first(metadata, *self._etag_keys), first(metadata, *self._date_keys)
        return {"ETag": etag, "Last-Modified": date and http_date(date)} if etag or date else None

    def _visited(self, visit: Visit) -> None:
        if visit.status is not Status.FETCHED:
            visit.private.pop(VALIDATORS, None)
