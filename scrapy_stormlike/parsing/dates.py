"""The dates of sitemaps and feeds."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache

_YEAR_OR_MONTH = re.compile(r"(\d{4})(-\d\d)?")
_END_OF_9999 = 253_402_300_800


@lru_cache(maxsize=1024)
def epoch_ms(text: str) -> int | None:
    """A W3C or RFC 822 date, taken as UTC if it has no zone. None if it is neither."""
    text = text.strip()
    if partial := _YEAR_OR_MONTH.fullmatch(text):
        text = f"{partial[1]}{partial[2] or '-01'}-01"
    for read in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = read(text.upper())
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError, IndexError):
            continue
        # Sites write year 1 for "unknown".
        return round(seconds * 1000) if 0 <= seconds < _END_OF_9999 else None
    return None
