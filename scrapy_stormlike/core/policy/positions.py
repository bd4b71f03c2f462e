"""Positions in a host's queue, written as negative due times.

One number then orders all of a host's rows, and every store needs one index only: this run's
requests by priority and age, then what earlier runs left, then what the clock made due.
"""

import math

_SEQUENCE_BITS = 22
_PRIORITY_BITS = 16
_GENERATION_SIZE = 1 << (_SEQUENCE_BITS + _PRIORITY_BITS)
_HALF = 1 << _SEQUENCE_BITS - 1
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


def _squeezed(count: int, room: int) -> int:
    """A number below `room` that never falls as `count` grows. Half of the room is exact, and in
    the other half each doubling of `count` gets an equal share."""
    exact = room // 2
    if count < exact:
        return count
    return min(room - 1, exact + int(math.log2(count / exact) * exact / 16))


class QueuePositions:
    """Hands out positions. A higher generation goes ahead of all that lower ones left.

    Equal priorities go first in, first out. With `lifo` they go as in Scrapy: last in, first out,
    and then the start requests in their own order.
    """

    def __init__(self, generation: int, count: int = 0, *, lifo: bool = False) -> None:
        self._start = -(generation + 1) * _GENERATION_SIZE
        self._count = count
        self._lifo = lifo

    def next(self, priority: int = 0, *, is_start: bool = False) -> int:
        self._count += 1
        if not self._lifo:
            sequence = _squeezed(self._count, 2 * _HALF)
        elif is_start or priority == LOWEST_PRIORITY:
            sequence = _HALF + _squeezed(self._count, _HALF)
        else:
            sequence = _HALF - 1 - _squeezed(self._count, _HALF)
        return self._start + ((_TOP_RANK - _rank(priority)) << _SEQUENCE_BITS) + sequence

    def is_current(self, due: int | None) -> bool:
        return due is not None and due < self._start + _GENERATION_SIZE

    @staticmethod
    def outranks(place: int, other: int) -> bool:
        """Whether it is ahead by priority, and not just by age."""
        return place >> _SEQUENCE_BITS < other >> _SEQUENCE_BITS
