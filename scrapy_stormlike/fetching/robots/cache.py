"""A bounded cache whose entries expire."""

from __future__ import annotations

import time
from collections import OrderedDict
from typing import Generic, TypeVar

V = TypeVar("V")


class ExpiringCache(Generic[V]):
    """Drops the least recently used entries once their weights exceed `size`."""

    def __init__(self, size: int) -> None:
        self._room = size
        self._entries: OrderedDict[str, tuple[V, float, int]] = OrderedDict()

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        if entry[1] <= time.monotonic():
            self.discard(key)
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: str, value: V, expires: float, weight: int = 1) -> None:
        """Keep `value` until `expires`, by `time.monotonic`."""
        self.discard(key)
        while self._entries and self._room < weight:
            self.discard(next(iter(self._entries)))
        self._entries[key] = value, expires, weight
        self._room -= weight

    def offer(self, key: str, value: V, expires: float, weight: int = 1) -> None:
        """Like `put`, but only if no live entry has to make room."""
        while self._entries and self._room < weight:
            oldest = next(iter(self._entries))
            if self._entries[oldest][1] > time.monotonic():
                return
            self.discard(oldest)
        self.put(key, value, expires, weight)

    def discard(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._room += entry[2]
