"""The store's time as a worker keeps it, and what a jump of that clock must not cut short."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import Any

from scrapy_stormlike.stores.base import Store

logger = logging.getLogger(__name__)

WRITTEN_AT = "at"
"""In a host's state: when its times were stored."""

_JUMPS = "clock-jumps"
_SMALLEST_JUMP_MS = 2000
_MOST_JUMPS = 20


class StoreClock:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._offset = 0.0
        self._uncertainty = math.inf
        self._jumps: list[list[int]] = []
        """The time before each jump forward, and its size."""
        self.gained = 0
        """By how many milliseconds it has jumped since this worker started."""
        self.jumped_at = -math.inf
        """When it last jumped forward, by our own clock."""

    def now(self) -> int:
        return round(self._clock() * 1000 + self._offset)

    def recall(self, store: Store) -> None:
        self._jumps = store.get_value(_JUMPS, []).data

    def set(self, store: Store) -> None:
        expected, before = self.now(), self._clock()
        offset = store.now() - before * 1000
        uncertainty = (self._clock() - before) * 1000
        jump = round(offset - self._offset)
        has_jumped = abs(jump) > _SMALLEST_JUMP_MS + uncertainty + self._uncertainty
        self._offset, self._uncertainty = offset, uncertainty
        if not has_jumped:
            return
        self.gained += jump
        logger.warning("The status store's clock has jumped by %+.0f s.", jump / 1000)
        if jump > 0:
            self.jumped_at = before
            self._jumps = [*self._jumps, [expected, jump]][-_MOST_JUMPS:]
            store.put_values({_JUMPS: self._jumps})

    def gained_since(self, state: dict[str, Any]) -> int:
        """The milliseconds by which the times in a host's state have become too early."""
        gained = 0
        for before, size in self._jumps:
            # Its writer may have noticed the jump a little later than we did.
            if state.get(WRITTEN_AT, math.inf) + gained < before + size / 2:
                gained += size
        return gained
