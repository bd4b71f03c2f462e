"""StormCrawler's units and spellings, as kinds of value. None leaves a setting as it is."""

from __future__ import annotations

import math
import re
from typing import Any

from scrapy_stormlike.core.policy.agents import agent_names
from scrapy_stormlike.settings.declare import Kind, boolean, duration, integer, strings, text

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_MODES = {"byhost": "host", "bydomain": "domain", "byip": "ip"}
_SOLR_TIME = re.compile(r"\+?(\d+) ?(SECOND|MINUTE|HOUR|DAY|MONTH|YEAR)S?", re.I)
_SOLR_UNITS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400}
_SOLR_UNITS |= {"MONTH": 30 * 86400, "YEAR": 365 * 86400}


def _number(value: Any) -> float:
    try:
        number = float(value)
    except ValueError:
        raise ValueError from None
    if not math.isfinite(number):
        raise ValueError
    return number


def _time(unit: str, seconds: float, negative: Any, *, zero: Any = 0) -> Kind[Any]:
    def read(value: Any) -> Any:
        number = _number(value)
        return negative if number < 0 else number * seconds or zero

    return Kind(unit, f"a number of {unit}", read)


def _limit(minimum: int, negative: int | None = None) -> Kind[int | None]:
    def read(value: Any) -> int | None:
        number = integer(-(2**63)).read(value)
        return negative if number < minimum else number

    return Kind("int", "a whole number, or -1 for no limit", read)


def _mode(value: Any) -> str:
    if (mode := _MODES.get(text.read(value).strip().lower())) is None:
        raise ValueError
    return mode


def _line(value: Any) -> str:
    if _CONTROL.search(line := text.read(value).strip()):
        raise ValueError
    return line


def _solr_time(value: Any) -> int:
    if not (match := _SOLR_TIME.fullmatch(text.read(value).strip())):
        raise ValueError
    return int(match[1]) * _SOLR_UNITS[match[2].upper()]


def _cache_spec(value: Any) -> dict[str, str]:
    parts = [part.partition("=") for part in strings.read(value)]
    spec = {name.strip(): given.strip() for name, _, given in parts}
    if spec and not any(name.startswith(("maximum", "expire")) for name in spec):
        raise ValueError
    return spec


def _cache_size(value: Any) -> int | None:
    size = _cache_spec(value).get("maximumSize")
    return None if size is None else max(1, integer().read(size))


def _cache_time(value: Any) -> float | None:
    spec = _cache_spec(value)
    time = spec.get("expireAfterWrite") or spec.get("expireAfterAccess")
    return None if time is None else duration.read(time)


def _agents(value: Any) -> list[str]:
    return [token for name in strings.read(value) for token in agent_names(name)]


def _listed(value: Any) -> list[str]:
    return strings.read(value if isinstance(value, list) else [value]) if value else []


_SPEC = 'a form such as "maximumSize=10000,expireAfterWrite=6h"'

delay = _time("seconds", 1, 0)
delay_ms = _time("milliseconds", 0.001, 0)
delay_minutes = _time("minutes", 60, 0)
seconds = _time("seconds", 1, "never")
minutes = _time("minutes", 60, "never")
hours = _time("hours", 3600, "never")
timeout = _time("seconds", 1, None, zero=None)
timeout_ms = _time("milliseconds", 0.001, None, zero=None)
count = integer(1)
limit = _limit(0)
positive_limit = _limit(1)
size_or_all = _limit(0, 0)
size_or_unlimited = _limit(0, -1)
negated = Kind("bool", "true or false", lambda value: not boolean.read(value))
line = Kind("text", "one line of text", _line)
listed = Kind("list", "a list of strings", _listed)
agents = Kind("list", "names with commas between, or a list of them", _agents)
queue_mode = Kind("mode", "byHost, byDomain or byIP", _mode)
cache_size = Kind("spec", _SPEC, _cache_size)
cache_time = Kind("spec", _SPEC, _cache_time)
solr_time = Kind("duration", 'a time such as "1HOUR" or "7DAYS"', _solr_time)
