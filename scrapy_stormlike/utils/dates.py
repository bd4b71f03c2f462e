"""Reading dates."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def parse_date(text: str) -> datetime | None:
    """An ISO 8601 or HTTP date in UTC, which is also the zone of one that names none."""
    for read in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError, IndexError):
            moment = read(text.strip().upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return None
