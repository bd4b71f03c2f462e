"""The table of hosts. A host's row is also the lock on its URLs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Literal

from scrapy_stormlike.model import Status
from scrapy_stormlike.stores.base import Host, Lease
from scrapy_stormlike.stores.clients.database import Database
from scrapy_stormlike.stores.encoding import decode, encode, escape, unescape
from scrapy_stormlike.stores.sql.schema import NEVER, hash64
from scrapy_stormlike.utils.batching import batches

_MOST_MOVED = 5000


@dataclass(slots=True)
class HostRecord:
    """A row of the table, with text and JSON as stored."""

    id: int
    crawl: int
    name: str
    due: int = NEVER
    """Exact, except that under a lease it only goes down."""
    size: int = 0
    counts: str = "{}"
    ready: int = 0
    """Whether claims look at it. This keeps the many hosts with nothing due out of their way."""
    free_at: int = 0
    """When it can be claimed, or since when it has waited."""
    owner: str = ""
    epoch: int = 0
    expires: int = 0
    """Zero once released."""
    not_before: int = 0
    parked: int = 0
    state: str = "{}"

    def count(self, changes: dict[str, int]) -> None:
        counts = decode(self.counts)
        for status, change in changes.items():
            counts[status] = counts.get(status, 0) + change
        self.counts = encode({status: n for status, n in counts.items() if n})
        self.size = sum(counts.values())

    def grant(self, owner: str, expires: int) -> Lease:
        taken_over = bool(self.expires)
        self.owner = escape(owner)
        self.epoch += 1
        self.hold_until(expires)
        return Lease(
            unescape(self.name),
            owner,
            self.epoch,
            taken_over,
            self.not_before,
            bool(self.parked),
            decode(self.state),
        )

    def hold_until(self, expires: int) -> None:
        self.expires = expires
        self.free_at = max(expires, self.not_before)

    def accept(self, lease: Lease) -> bool:
        """Take in the owner's changes, unless the lease is no longer the current one."""
        if not self.expires or (self.owner, self.epoch) != (escape(lease.owner), lease.epoch):
            return False
        self.not_before = lease.not_before
        self.parked = int(lease.parked)
        self.state = encode(lease.state)
        return True

    def describe(self, now: int) -> Host:
        return Host(
            unescape(self.name),
            {Status(status): n for status, n in decode(self.counts).items()},
            None if self.due == NEVER else self.due,
            unescape(self.owner) if self.expires > now else None,
            self.not_before,
            bool(self.parked),
            decode(self.state),
        )


_COLUMNS = [field.name for field in fields(HostRecord)]
_values = attrgetter(*_COLUMNS)


class HostTable:
    def __init__(self, db: Database, crawl: int) -> None:
        self._db = db
        self._crawl = crawl
        self._last_cutoff = NEVER

    def id(self, name: str) -> int:
        return hash64(f"{self._crawl} {name}")

    def ids(self, names: Iterable[str]) -> list[int]:
        return [self.id(name) for name in names]

    def create(self, names: Collection[str]) -> None:
        """Give `lock_named` a row to lock for each name. Call it before the transaction."""
        if self._db.for_update:
            ids = {self.id(name): name for name in names}
            known = self._db.query("SELECT id FROM stormlike_hosts WHERE id IN ?", list(ids))
            missing = sorted(ids.keys() - {number for (number,) in known})
            if blanks := [_values(self._blank(ids[number])) for number in missing]:
                self._db.transaction(
                    lambda: self._db.insert("stormlike_hosts", _COLUMNS, blanks, key=["id"])
                )

    def lock(self, ids: Iterable[int]) -> dict[int, HostRecord]:
        """The hosts that exist. All lock in one order, and so do not deadlock."""
        found = self._select(f"id IN ? ORDER BY id {self._db.for_update}", list(ids))
        return {host.id: host for host in found}

    def lock_named(self, names: Collection[str]) -> dict[str, HostRecord]:
        ids = self.ids(names)
        found = self.lock(ids)
        return {
            name: found.get(number) or self._blank(name)
            for name, number in zip(names, ids, strict=True)
        }

    def lock_free(
        self, now: int, cutoff: int, limit: int, parked: bool, skip: Collection[str]
    ) -> list[HostRecord]:
        """The hosts that `Store.claim` describes."""
        self._sort_out(cutoff, parked)
        # An abandoned host is handed out even with nothing due: a run ends only on its release.
        # The sums keep the planner off the other indexes.
        found = self._select(
            "crawl = ? AND ready = 1 AND free_at <= ? AND (due + 0 <= ? OR expires + 0 > 0) "
            "AND parked + 0 <= ? AND NOT (id + 0 IN ?) "
            f"ORDER BY free_at LIMIT ? {self._db.skip_locked}",
            *(self._crawl, now, cutoff, int(parked), self.ids(skip), limit),
        )
        return sorted(found, key=attrgetter("free_at"))

    def leased_to(self, owner: str) -> list[int]:
        found = self._select("crawl = ? AND expires > 0 AND owner = ?", self._crawl, escape(owner))
        return [host.id for host in found]

    def refresh_due(self, hosts: Collection[HostRecord]) -> None:
        """Read `due` anew. The hosts are locked already, so this sees every add."""
        if not hosts:
            return
        found = self._db.query_many(
            2,
            "SELECT id, (SELECT u.due FROM stormlike_urls u WHERE u.host = h.id "
            "ORDER BY u.due LIMIT 1) FROM stormlike_hosts h WHERE id IN ?",
            [host.id for host in hosts],
        )
        earliest = {number: due for number, due in found if due is not None}
        for host in hosts:
            host.due = earliest.get(host.id, NEVER)
            host.ready = 0

    def save(self, hosts: Collection[HostRecord]) -> None:
        for host in hosts:
            if host.expires or (host.due < 0 and not host.parked):
                host.ready = 1
        rows = [_values(host) for host in hosts]
        self._db.insert("stormlike_hosts", _COLUMNS, rows, key=["id"], replace=_COLUMNS[3:])

    def pending(self, cutoff: int, skip: Collection[str]) -> bool:
        # One statement, so that no host slips from one test to another unseen.
        tests = [
            ("expires > ? AND parked + 0 = 0", "expires", 0),
            ("ready = 0 AND parked = 0 AND due <= ?", "due", cutoff),
            ("ready = 1 AND parked = 0 AND due <= ?", "due", cutoff),
        ]
        skipped = self.ids(skip)
        selects = [
            f"(SELECT id FROM stormlike_hosts WHERE crawl = ? AND {test} AND NOT (id + 0 IN ?) "
            f"ORDER BY {order} LIMIT 1)"
            for test, order, _ in tests
        ]
        params = [param for _, _, bound in tests for param in (self._crawl, bound, skipped)]
        [(found,)] = self._db.query(f"SELECT COALESCE({', '.join(selects)})", *params)
        return found is not None

    def get(self, names: Collection[str]) -> list[HostRecord]:
        return [
            host
            for batch in batches(names)
            for host in self._select("id IN ?", self.ids(batch))
            if host.size or host.epoch
        ]

    def top(self, limit: int, by: Literal["size", "due"]) -> list[HostRecord]:
        if by == "size":
            found = self._select(
                "crawl = ? AND size > 0 ORDER BY size DESC LIMIT ?", self._crawl, limit
            )
            return sorted(found, key=lambda host: (-host.size, host.name))
        earliest = {
            host.id: host
            for ready in (0, 1)
            for parked in (0, 1)
            for host in self._select(
                "crawl = ? AND ready = ? AND parked = ? AND due < ? ORDER BY due LIMIT ?",
                *(self._crawl, ready, parked, NEVER, limit),
            )
        }
        return sorted(earliest.values(), key=attrgetter("due", "name"))[:limit]

    def remove_empty(self) -> None:
        while found := self._select("crawl = ? AND size = 0 LIMIT 1000", self._crawl):
            ids = [host.id for host in found]
            self._db.execute("DELETE FROM stormlike_hosts WHERE id IN ? AND size = 0", ids)

    def _sort_out(self, cutoff: int, parked: bool) -> None:
        """Make `ready` agree with the cutoff, a bounded number of hosts at a time."""
        for kind in range(1 + parked):
            self._set_ready(1, "parked = ? AND due <= ?", kind, cutoff)
        # Only an earlier cutoff than the last leaves hosts ready that are not due.
        if cutoff < self._last_cutoff:
            test = "parked = ? AND due > ? AND expires + 0 = 0"
            if any(self._set_ready(0, test, kind, cutoff) for kind in (0, 1)):
                return
        self._last_cutoff = cutoff

    def _set_ready(self, ready: int, test: str, *params: int) -> bool:
        found = self._db.query_many(
            1,
            f"SELECT id FROM stormlike_hosts WHERE crawl = ? AND ready = ? AND {test} "
            f"ORDER BY due LIMIT {_MOST_MOVED} {self._db.skip_locked}",
            *(self._crawl, 1 - ready, *params),
        )
        if ids := [number for (number,) in found]:
            self._db.execute("UPDATE stormlike_hosts SET ready = ? WHERE id IN ?", ready, ids)
        return bool(ids)

    def _blank(self, name: str) -> HostRecord:
        return HostRecord(self.id(name), self._crawl, escape(name))

    def _select(self, where: str, *params: Any) -> list[HostRecord]:
        sql = f"SELECT {', '.join(_COLUMNS)} FROM stormlike_hosts WHERE {where}"
        return [HostRecord(*row) for row in self._db.query_many(len(_COLUMNS), sql, *params)]
