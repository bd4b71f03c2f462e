"""Going on after the store has come back with older data.

It then holds the crawl as it once was, which a new process would resume without loss.
The danger is a live worker: it takes lost links for stored, and so would store their pages as done.
So it stores no outcome once it has noticed, lets go of all that it holds, and starts over.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from scrapy_stormlike.core.frontier import joining, records
from scrapy_stormlike.core.frontier.dispatch import Dispatcher
from scrapy_stormlike.core.frontier.records import Run
from scrapy_stormlike.core.frontier.writes import modify
from scrapy_stormlike.core.policy.transitions import undone
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.batching import batches

_TOLERANCE_MS = 1000


class Mark:
    """A count that a worker stores after its writes. A store that lacks it has lost some."""

    def __init__(self, worker: records.Worker) -> None:
        self._worker = worker
        self._count = 0
        self._version: object = None
        self.is_lost = False

    def check(self, store: Store) -> bool:
        count, self._version = store.get_value(records.MARKS + self._worker.name, 0)
        self.is_lost |= count < self._count
        self._count = count
        return not self.is_lost

    def advance(self, store: Store) -> bool:
        """Call `check` first. Return False if the store has gone back since."""
        name, count = records.MARKS + self._worker.name, self._count + 1
        is_swapped = store.swap_value(name, count, self._version)
        # A write whose answer was lost may be repeated on another node, and conflict with itself.
        if is_intact := is_swapped or store.get_value(name, 0).data == count:
            self._count = count
        self.is_lost |= not is_intact
        return is_intact


class LastBeat:
    """The time of this machine's last heartbeat, kept outside the store for the next process."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "last-beat"

    def is_after(self, at: int) -> bool:
        with suppress(OSError, ValueError):
            return int(self._path.read_text()) > at + _TOLERANCE_MS
        return False

    def write(self, at: int) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._path.write_text(str(at))


def undo(store: Store, outcomes: Sequence[tuple[UrlRecord, UrlRecord]]) -> None:
    """Make pages due again that were stored as done when their links may have been lost."""
    done = {
        new.key: at
        for old, new in outcomes
        if (at := new.private.get("at")) != old.private.get("at")
    }
    modify(store, done, lambda row: undone(row) if row.private.get("at") == done[row.key] else None)


def let_go(dispatcher: Dispatcher) -> bool:
    """Send no more, and drop what waits. Return whether all visits have ended."""
    for queue in dispatcher.queues.values():
        queue.closing = True
        while queue.waiting:
            visit = queue.waiting.pop()
            comes_again = "seed" in visit.row.private or bool(visit.parent and visit.parent.url)
            dispatcher.hand_back(visit)
            dispatcher.dropped -= visit.in_memory and comes_again
    dispatcher.commit_wakeup.notify()
    return not any(queue.open for queue in dispatcher.queues.values())


def restore_run(store: Store, ours: Run, *, replays: bool) -> None:
    """Put back the run, if the store has gone back to before this worker joined it."""
    stored = records.read_run(store)
    is_older = (stored.number, stored.joins) < (ours.number, ours.joins)
    if stored.number < ours.number:
        records.clear_values(store, records.OF_THE_RUN)
    elif replays and (is_older or stored.rewinding):
        joining.rewind(store, lambda: None)  # The feeds no longer hold those rows' items.
    if is_older:
        records.change_run(store, lambda _: replace(ours, solo="", rewinding=False))


def disown_requests(store: Store, worker: str) -> None:
    """Let other workers send the requests that this one had in its memory."""

    def is_its(row: UrlRecord) -> bool:
        return "local" in row.private and row.private.get("worker") == worker

    for keys in batches(row.key for row in store.scan(status=Status.DISCOVERED) if is_its(row)):
        modify(store, keys, lambda row: replace(row, private=row.private | {"worker": ""}))
