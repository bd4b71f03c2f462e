"""Stats of any shape, as named numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

from scrapy_stormlike.utils.urls import digest, redact

MAX_NAME = 250
_MAX_DEPTH = 8
_MAX_ENTRIES = 1000


class Point(NamedTuple):
    """One stat of one worker at one time."""

    timestamp: int
    """Epoch milliseconds."""
    crawl: str
    worker: str
    name: str
    value: float
    delta: float
    """Since the worker's last point of this name, so that a counter's can be summed."""

    @property
    def id(self) -> str:
        """The same when it is sent again, and in order of time."""
        return f"{self.timestamp:013d}-{digest(self.worker, self.name)[:18]}"


def flatten(stats: Mapping[str, Any]) -> dict[str, float]:
    """A dict's keys and a list's positions are added to the name, after a dot.

    What is no finite number is dropped.
    """
    return {
        _presentable(name): number
        for key, value in stats.items()
        for name, number in islice(_numbers(str(key), value, 0), _MAX_ENTRIES)
        if math.isfinite(number)
    }


def _numbers(name: str, value: Any, depth: int) -> Iterator[tuple[str, float]]:
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        number = math.nan
        with suppress(OverflowError, ValueError):
            number = float(value)
        yield name, number
    elif isinstance(value, Mapping | list | tuple) and depth < _MAX_DEPTH:
        entries = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, part in islice(entries, _MAX_ENTRIES):
            yield from _numbers(f"{name}.{key}", part, depth + 1)
    else:
        yield name, math.nan  # It still counts towards the limit.


def _presentable(name: str) -> str:
    """Spiders name stats after URLs and other text from the web."""
    name = redact(name[:4000])
    if not name.isprintable():
        name = "".join(char if char.isprintable() else "\ufffd" for char in name)
    return name if len(name) <= MAX_NAME else f"{name[: MAX_NAME - 9]}#{digest(name)[:8]}"
