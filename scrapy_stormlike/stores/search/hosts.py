"""One document a host, changed only by compare-and-set."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scrapy_stormlike.stores.base import Lease
from scrapy_stormlike.stores.search.index import PAGE, Hit, Index, Query, Write, encode
from scrapy_stormlike.stores.search.queues import Queues
from scrapy_stormlike.utils.urls import digest

_ALWAYS = -(2**53)


def earliest(*dues: int | None) -> int | None:
    return min((due for due in dues if due is not None), default=None)


@dataclass
class HostRecord:
    name: str
    due: int | None = None
    """No row is due earlier. Only a release raises it."""
    queued_at: int = 0
    owner: str = ""
    """The present owner, or the last."""
    epoch: int = 0
    expires: int = 0
    """Zero once released."""
    not_before: int = 0
    parked: bool = False
    state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, hit: Hit) -> HostRecord:
        return cls(**json.loads(hit.data))

    @property
    def free_at(self) -> int:
        return max(self.expires, self.not_before)

    def fields(self) -> dict[str, Any]:
        return {
            "due": self.due,
            # An abandoned host is handed out even with nothing due: a run waits for its release.
            "wanted": _ALWAYS if self.expires else self.due,
            "free_at": self.free_at,
            "since": max(self.free_at, self.queued_at, self.due or 0),
            "parked": int(self.parked),
            "owner": digest(self.owner) if self.expires else None,
        }

    def accept(self, lease: Lease) -> bool:
        """Take in the owner's changes, unless the lease is no longer the current one."""
        if not self.expires or (self.owner, self.epoch) != (lease.owner, lease.epoch):
            return False
        self.not_before, self.parked, self.state = lease.not_before, lease.parked, lease.state
        return True


class HostTable:
    """Wakes and leases. A race between the two is settled like this:

    An add writes its rows, and then rewrites the document of any leased host. A release reads that
    document, looks for the host's earliest row, and may raise `due` only if the document has not
    changed since. So either the release sees the rows, or it learns that it may have missed some.
    """

    def __init__(
        self, index: Index, queues: Queues, crawl: str, now: Callable[[], int], margin: int
    ) -> None:
        self._index = index
        self._queues = queues
        self._now = now
        self._margin = margin
        self.scope = {"kind": "host", "crawl": crawl}
        self._held: dict[str, int] = {}
        """The epochs of the leases that this object has granted and not yet begun to release."""

    def id(self, name: str) -> str:
        return digest("host", self.scope["crawl"], name)

    def ids(self, names: Iterable[str]) -> list[str]:
        return [self.id(name) for name in names]

    def get(self, ids: Collection[str]) -> dict[str, HostRecord]:
        return {id: HostRecord.of(hit) for id, hit in self._index.get(ids).items()}

    def wake(self, dues: Mapping[str, int | None]) -> None:
        """Note that rows have been written, given the earliest of them for each host."""
        now = self._now()

        def lower(host: HostRecord, version: Any) -> bool:
            due = dues[host.name]
            if due is None:
                return version is None
            if host.due is None or due < host.due:
                host.due, host.queued_at = due, now if host.due is None else host.queued_at
                return True
            return bool(host.expires) and self._held.get(host.name) != host.epoch

        self._change(dues, lower)

    def claim(
        self, owner: str, cutoff: int, ttl: int, limit: int, parked: bool, skip: Collection[str]
    ) -> list[Lease]:
        leases: list[Lease] = []
        if limit <= 0:
            return leases
        self._index.refresh()
        query = Query(
            self.scope,
            unless={"id": self.ids(skip)},
            between={
                "wanted": (None, cutoff),
                "free_at": (None, self._now()),
                "parked": (0, int(parked)),
            },
            sort=("since", "wanted", "id"),
            limit=min(limit, PAGE),
        )

        def wanted(host: HostRecord) -> bool:
            has_work = host.expires or (host.due is not None and host.due <= cutoff)
            return bool(has_work) and (parked or not host.parked)

        for hits in self._index.find(query):
            while hits and (room := limit - len(leases)):
                batch, hits = hits[:room], hits[room:]
                names = [HostRecord.of(hit).name for hit in batch]
                leases += self.grant(owner, names, ttl, wanted, {hit.id: hit for hit in batch})
            if len(leases) == limit:
                break
        return leases

    def grant(
        self,
        owner: str,
        names: Collection[str],
        ttl: int,
        wanted: Callable[[HostRecord], bool] = lambda host: True,
        known: dict[str, Hit] | None = None,
    ) -> list[Lease]:
        offers: dict[str, Lease] = {}
        now = self._now()

        def take(host: HostRecord, version: Any) -> bool:
            margin = 0 if host.owner == owner else self._margin
            if host.free_at + margin > now or not wanted(host):
                return False
            taken_over = bool(host.expires)
            host.owner, host.epoch, host.expires = owner, host.epoch + 1, now + ttl
            offers[host.name] = Lease(
                host.name, owner, host.epoch, taken_over, host.not_before, host.parked, host.state
            )
            return True

        won = self._change(names, take, known)
        self._held.update((name, offers[name].epoch) for name in won)
        return [lease for name, lease in offers.items() if name in won]

    def renew(self, leases: Sequence[Lease], ttl: int) -> set[str]:
        by_host = {lease.host: lease for lease in leases}
        expires = self._now() + ttl

        def extend(host: HostRecord, version: Any) -> bool:
            if accepted := host.accept(by_host[host.name]):
                host.expires = expires
            return accepted

        lost = by_host.keys() - self._change(by_host, extend)
        for name in lost:
            self._held.pop(name, None)
        return lost

    def release(self, leases: Sequence[Lease]) -> None:
        by_host = {lease.host: lease for lease in leases}
        for name in by_host:
            self._held.pop(name, None)
        before = self._index.get(self.ids(by_host))
        if not before:
            return
        self._index.refresh()
        dues = self._queues.earliest(before)
        now = self._now()

        def give_up(host: HostRecord, version: Any) -> bool:
            if not host.accept(by_host[host.name]):
                return False
            id = self.id(host.name)
            undisturbed = id in before and before[id].version == version
            host.due = earliest(dues.get(id), None if undisturbed else host.due)
            host.expires, host.queued_at = 0, now
            return True

        self._change(by_host, give_up, before)

    def expire(self, owner: str) -> None:
        past = self._now() - self._margin

        def end(host: HostRecord, version: Any) -> bool:
            if still_held := host.owner == owner and host.expires > past:
                host.expires = past
            return still_held

        self._index.refresh()
        for hits in self._index.find(Query({**self.scope, "owner": digest(owner)})):
            self._change([HostRecord.of(hit).name for hit in hits], end)

    def _change(
        self,
        names: Collection[str],
        edit: Callable[[HostRecord, Any], bool],
        known: dict[str, Hit] | None = None,
    ) -> set[str]:
        """Store each host that `edit` says yes to, and return their names.

        After a lost race, `edit` is called again with what is stored by then.
        """
        waiting = {self.id(name): name for name in names}
        changed = set()
        while waiting:
            stored, known = known or self._index.get(waiting), None
            writes = []
            for id, name in waiting.items():
                hit = stored.get(id)
                host = HostRecord.of(hit) if hit else HostRecord(name)
                version = hit.version if hit else None
                if edit(host, version):
                    writes.append(
                        Write(id, encode(vars(host)), self.scope | host.fields(), version)
                    )
            lost = self._index.put(writes)
            changed |= {waiting[write.id] for write in writes if write.id not in lost}
            waiting = {id: waiting[id] for id in lost}
        return changed
