"""The dates of sitemaps and feeds."""

from __future__ import annotations

import re
from functools import lru_cache

from scrapy_stormlike.utils.dates import parse_date

_YEAR_OR_MONTH = re.compile(r"(\d{4})(-\d\d)?")


@lru_cache(maxsize=1024)
def epoch_ms(text: str) -> int | None:
    """A W3C or RFC 822 date, taken as UTC if it has no zone. None if it is neither."""
    text = text.strip()
    if partial := _YEAR_OR_MONTH.fullmatch(text):
        text = f"{partial[1]}{partial[2] or '-01'}-01"
    moment = parse_date(text)
    # Sites write year 1 for "unknown".
    return round(moment.timestamp() * 1000) if moment and moment.year >= 1970 else None
