"""StormCrawler's status records as rows."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from scrapy_stormlike.core.policy.metadata import depth_of, whole_number
from scrapy_stormlike.model import Status, UrlRecord, UrlState, first
from scrapy_stormlike.stormcrawler.status_sources import Record
from scrapy_stormlike.utils.dates import parse_date
from scrapy_stormlike.utils.urls import normalize, url_key

# 1.x writes "never" as the last day of 2099 in local time, and later releases as the year 3000.
_NEVER = datetime(2099, 12, 30, tzinfo=UTC).timestamp() * 1000
_LONGEST_CAUSE = 100


def to_row(record: Record) -> UrlRecord:
    """A row that has no queue yet. Raises ValueError, with a reason that many records share."""
    url = normalize(record.url) if isinstance(record.url, str) else None
    if url is None:
        raise ValueError("not a web URL")
    try:
        status = Status(str(record.status).strip().upper())
    except ValueError:
        raise ValueError("unknown status") from None
    metadata = record.metadata
    private: UrlState = {"good": True} if status is Status.FETCHED else {}
    cause = ""
    if status in {Status.FETCH_ERROR, Status.ERROR}:
        cause = first(metadata, "error.cause", "error.source", "fetch.exception") or "imported"
        private["errors"] = whole_number(metadata, "fetch.error.count") or 1
    due = _due(record.next_fetch)
    return UrlRecord(
        url_key(url), "", url, status, due, cause[:_LONGEST_CAUSE], metadata, None, private
    )


def was_seed(row: UrlRecord) -> bool:
    """Whether no link is known to have led to it."""
    return not depth_of(row.metadata) and not row.metadata.get("url.path")


def _due(date: Any) -> int | None:
    if date is None:
        return None
    if isinstance(date, str) and not date.isdigit():
        date = (moment := parse_date(date)) and moment.timestamp() * 1000
    try:
        # A negative due time would be a place in the queue.
        return None if float(date) >= _NEVER else max(0, round(float(date)))
    except (OverflowError, TypeError, ValueError):
        raise ValueError("unreadable date") from None
