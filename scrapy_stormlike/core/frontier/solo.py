"""A batch run that has one worker.

That worker needs no lease and reads no row. Its requests wait in Scrapy's own queue, and their
rows are only written, so that another process can continue the run or join it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from scrapy_stormlike.core.frontier.connection import StoreConnection
from scrapy_stormlike.core.frontier.dispatch import Dispatcher
from scrapy_stormlike.core.frontier.joining import kept_paces
from scrapy_stormlike.core.frontier.leases import LeaseManager, with_pace
from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.stores.base import Lease

_PATIENCE_WITH_START = 5.0
_MOST_QUEUED = 200_000


class VisitQueue(Protocol):
    def __len__(self) -> int: ...

    def push(self, visit: ScheduledVisit) -> None: ...

    def pop(self, *, logins_only: bool) -> ScheduledVisit | None: ...


class SoloWorker:
    queue: VisitQueue
    """Set by the scheduler, together with `take_queued`."""

    def __init__(self, conn: StoreConnection, dispatcher: Dispatcher, owner: str, ttl: int) -> None:
        self._conn, self._dispatcher, self._owner, self._ttl = conn, dispatcher, owner, ttl
        self._leases: dict[str, Lease] = {}
        self._asked_at: float | None = None
        self._opened_at = dispatcher.clock()
        self.is_ending = False
        """No more requests may leave its queue."""
        self.take_queued: Callable[[], Iterable[ScheduledVisit]] = tuple
        """Empties that queue."""

    def push(self, visit: ScheduledVisit) -> None:
        self.queue.push(visit)
        visit.solo, visit.queued_at = True, self._opened_at
        self._dispatcher.solo_visits += 1
        self._dispatcher.logins += visit.per_process
        if visit.parent is not None:
            visit.parent.children += 1
        if len(self.queue) > _MOST_QUEUED:
            self.end()

    def next(self) -> ScheduledVisit | None:
        dispatcher = self._dispatcher
        if dispatcher.is_full():
            dispatcher.commit_wakeup.notify()
            return None
        visit = None if self.is_ending else self.queue.pop(logins_only=bool(dispatcher.logins))
        if visit is not None:
            dispatcher.unleased.add(visit)
        return visit

    def repeat(self, visit: ScheduledVisit) -> None:
        self._dispatcher.unleased.discard(visit)
        self.queue.push(visit)

    def end(self) -> None:
        if self._asked_at is None:
            self._asked_at = self._dispatcher.clock()

    async def recall_paces(self) -> None:
        """Take up the pauses and delays that hosts asked of the last process."""
        kept = await self._conn.call(kept_paces)
        now, offset = self._dispatcher.clock(), self._dispatcher.clock_offset()
        for name, (state, not_before) in kept.items():
            pace = self._dispatcher.pacer.pace(name)
            pace.restore(state, offset, now, blind=True)
            if "paused" in state and (wait := not_before / 1000 - offset - now) > 0:
                pace.pause(wait, now, state["paused"])

    async def step(self, lease_manager: LeaseManager) -> bool:
        """Return False once `lease_manager` has taken over."""
        dispatcher = self._dispatcher
        await self._save_paces()
        if self._asked_at is None:
            return True
        # Another worker would yield the items of `start()` that are not yet known to be exported.
        if dispatcher.clock() - self._asked_at < _PATIENCE_WITH_START:
            self.is_ending = not dispatcher.starting
            if dispatcher.starting or dispatcher.group.values or dispatcher.writing.values:
                dispatcher.commit_wakeup.notify()
                return True
        self.is_ending = True
        await self._claim({visit.row.host for visit in dispatcher.unleased})
        began, leases = dispatcher.clock(), self._snapshots(list(self._leases))
        lost = await self._conn.call(lambda store: store.renew(leases, ttl=self._ttl))
        for lease in leases:
            if lease.host not in lost:
                lease_manager.own(replace(lease, taken_over=False), began)
        dispatcher.lease_visits(self.take_queued())
        return False

    async def _claim(self, names: Iterable[str]) -> None:
        if new := [name for name in names if name not in self._leases]:
            leases = await self._conn.call(lambda s: s.claim_hosts(self._owner, new, ttl=self._ttl))
            self._leases |= {lease.host: lease for lease in leases}

    async def _save_paces(self) -> None:
        paces = self._dispatcher.pacer.paces
        if not (names := [name for name, pace in paces.items() if pace.unsaved]):
            return
        await self._claim(names)
        if leases := self._snapshots(names):
            await self._conn.call(lambda store: store.renew(leases, ttl=self._ttl))

    def _snapshots(self, names: list[str]) -> list[Lease]:
        now, offset, paces = (
            self._dispatcher.clock(),
            self._dispatcher.clock_offset(),
            self._dispatcher.pacer.paces,
        )
        for name in names:
            if name in self._leases and name in paces:
                self._leases[name] = with_pace(self._leases[name], paces[name], now, offset)
        return [self._leases[name] for name in names if name in self._leases]

    async def release(self) -> None:
        await self._save_paces()
        if leases := self._snapshots(list(self._leases)):
            await self._conn.call(lambda store: store.release(leases))
        self._leases.clear()
