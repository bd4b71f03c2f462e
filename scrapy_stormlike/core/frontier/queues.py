"""The hosts that a worker holds, what is buffered for each, and whose turn it is."""

from __future__ import annotations

import heapq
import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from scrapy_stormlike.core.policy.pacing import Pace
from scrapy_stormlike.core.policy.transitions import opening_state
from scrapy_stormlike.model import UrlRecord, Visit
from scrapy_stormlike.stores.base import Lease

FIRST_BATCH = 8


@dataclass(slots=True, eq=False)
class ScheduledVisit(Visit):
    """A visit as the frontier tracks it."""

    row: UrlRecord = field(kw_only=True)
    request: Any = None
    """What to send, if the scheduler has it already."""
    in_memory: bool = False
    """No other process could rebuild its request."""
    per_process: bool = False
    """It has no stored row either, and goes before all else."""
    parent: ScheduledVisit | None = None
    """For one in memory, the visit that must be repeated if this process dies."""
    children: int = 0
    """Visits in memory that keep this one from being stored as done."""
    in_family: bool = False
    """It shares an object with other requests, and so is stored as done only with its parent."""
    settled: list[ScheduledVisit] = field(default_factory=list)
    """Those of its family that are finished, and wait for it."""
    solo: bool = False
    """It was queued by a worker that has its run to itself, and so needs no lease."""
    mute: bool = False
    """Its items are not exported: they are already, or they lack a file and come again."""
    finished: bool = False
    downloading: bool = False
    approaching: bool = False
    """It has left its queue, and is still in the downloader middlewares."""
    priority: int = 0
    retried: bool = False
    handed_back: bool = False
    repeats: dict[str, int] = field(default_factory=dict)
    """How often it has yielded each request that is exempt from deduplication."""

    @classmethod
    def for_row(cls, row: UrlRecord) -> ScheduledVisit:
        metadata, private = opening_state(row)
        return cls(row.url, metadata, private, row=row)


class HostQueue:
    """One host's work in this process. It outlives its lease while visits are open."""

    def __init__(self, name: str, pace: Pace) -> None:
        self.name = name
        self.pace = pace
        self.lease: Lease | None = None
        self.claimed_at = 0.0
        self.valid_until = 0.0
        self.closing = False
        """It is to be released as soon as nothing is in flight."""

        self.rows: deque[UrlRecord] = deque()
        self.recrawls: deque[UrlRecord] = deque()
        """In a continuous run, the rows that the clock made due. They take every other turn."""
        self.recrawl_next = False
        self.read_at = 0.0
        self.batch = FIRST_BATCH
        self.drained = False
        """The store has no more for it."""
        self.changes = 0
        """Counts new rows, which a read under way may miss."""
        self.drops = 0
        """Counts emptied buffers, which make a read under way useless."""
        self.cursors: dict[int, tuple[int, str]] = {}
        """For a selective worker, how far each buffer's rows have been looked through."""
        self.skipped = 0
        """How many rows such a worker expects to pass over in its next read."""
        self.found_work = False

        self.waiting: deque[ScheduledVisit] = deque()
        """Retries, postponed requests and requests in memory. They go first, except that
        retries take turns with the rows: one of those may be the login that they lack."""
        self.retried_last = False
        self.open: dict[str, ScheduledVisit] = {}
        """Every visit whose outcome is not stored yet."""
        self.downloading = 0
        self.approaching = 0
        self.proven = False
        """A request has passed the middlewares, so robots.txt has had its say on the delay."""
        self.rerouted = False
        """A middleware moves its requests to other download slots, whose limits then count."""
        self.caught_up = False
        """What this run's start requests lead to is done, so older rows may follow."""
        self.admitted = 0
        """Distinct pages that count against the host's budget."""
        self.turn_at: float | None = None

    def holds_lease(self, now: float) -> bool:
        return self.lease is not None and now < self.valid_until

    def has_room(self, concurrent_requests: float) -> bool:
        pace = self.pace
        if self.rerouted:
            return self.downloading < concurrent_requests
        if max(self.downloading, pace.active) >= pace.concurrency:
            return False
        return not self.approaching or (self.proven and not pace.delay and not pace.throttle)

    def in_flight(self) -> int:
        """Open visits that are neither waiting here nor held up by their relatives."""
        held_up = sum(t.finished and (t.children > 0 or t.in_family) for t in self.open.values())
        return len(self.open) - len(self.waiting) - held_up

    def drop_buffers(self) -> None:
        self.rows.clear()
        self.recrawls.clear()
        self.cursors.clear()
        self.batch = FIRST_BATCH
        self.drops += 1
        self.note_change()

    def note_change(self) -> None:
        self.drained = False
        self.changes += 1


class ReadyQueues:
    """Queues in the order of their next turn."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, HostQueue]] = []
        self._order = itertools.count()

    def add(self, queue: HostQueue, at: float) -> None:
        if queue.turn_at is None or at < queue.turn_at:
            queue.turn_at = at
            heapq.heappush(self._heap, (at, next(self._order), queue))

    def pop(self, now: float) -> HostQueue | None:
        while self._heap and self._heap[0][0] <= now:
            at, _, queue = heapq.heappop(self._heap)
            if queue.turn_at == at:
                queue.turn_at = None
                return queue
        return None

    def next_time(self) -> float | None:
        return self._heap[0][0] if self._heap else None
