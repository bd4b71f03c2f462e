"""Places in a host's queue, written as negative due times.

One number then orders all of a host's rows, and every store needs one index only: this run's
requests by priority and age, then what earlier runs left, then what the clock made due.
"""

import math

_SEQUENCE_BITS = 22
_PRIORITY_BITS = 16
_GENERATION_SIZE = 1 << (_SEQUENCE_BITS + _PRIORITY_BITS)
_EXACT_PRIORITY = 30_000
_TOP_RANK = (1 << _PRIORITY_BITS - 1) - 1

LAST_GENERATION = (1 << 53) // _GENERATION_SIZE - 1
LOWEST_PRIORITY = -(1 << 100)
QUEUED = -1
"""No place is later than this."""


def _rank(priority: int) -> int:
    """Keeps the order of all priorities, and the differences of all but huge ones."""
    size = abs(priority)
    if size > _EXACT_PRIORITY:
        size = min(_TOP_RANK, _EXACT_PRIORITY + int(100 * math.log2(size - _EXACT_PRIORITY)))
    return size if priority >= 0 else -size


class Places:
    """Hands out places. A higher generation goes ahead of all that lower ones left."""

    def __init__(self, generation: int, sequence: int = 0) -> None:
        self._start = -(generation + 1) * _GENERATION_SIZE
        self._sequence = sequence

    def next(self, priority: int = 0) -> int:
        self._sequence = (self._sequence + 1) % (1 << _SEQUENCE_BITS)
        return self._start + ((_TOP_RANK - _rank(priority)) << _SEQUENCE_BITS) + self._sequence

    def is_current(self, due: int | None) -> bool:
        return due is not None and due < self._start + _GENERATION_SIZE
