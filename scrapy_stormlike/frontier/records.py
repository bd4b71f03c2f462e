"""What workers tell each other through a crawl's key-value area. These functions block."""

from __future__ import annotations

import os
import socket
import uuid
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from scrapy_stormlike.policy.places import LAST_GENERATION, QUEUED, Places
from scrapy_stormlike.policy.transitions import Schedule
from scrapy_stormlike.stores.base import Store

_RUN = "run"
_PROFILE = "profile"
_WORKERS = "workers/"
_FORGET_WORKER_MS = 3_600_000


@dataclass
class _Record:
    @classmethod
    def load(cls, data: dict[str, Any]) -> Self:
        return cls(**{f.name: data[f.name] for f in fields(cls) if f.name in data})


@dataclass
class Profile(_Record):
    """What commands need to know about a crawl whose spider or settings they may not have."""

    spider: str = ""
    ready_made: bool = True
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass
class Run(_Record):
    number: int = 0
    started: int = 0
    ended: int | None = None
    continuous: bool = False
    generation: int = 0
    joins: int = 0
    """Counting them makes a join change the record, which foils an end that did not see it."""
    skipped: int = 0
    """URLs that were not due when the run began."""
    next_due: int | None = None

    def schedule(self, store: Store) -> Schedule:
        """For commands. Workers keep the time themselves."""
        rows = sum(store.summary(self.started).statuses.values())
        places = Places(self.generation, rows)
        now = store.now()
        return Schedule(self.number, self.started or now, self.continuous, places, lambda: now)


@cache
def _machine() -> str:
    """Equal only for processes that see the same process ids. Empty where that is unknown."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""


@dataclass
class Worker(_Record):
    """A heartbeat."""

    name: str
    machine: str = ""
    pid: int = 0
    started: int = 0
    at: int = 0
    expires: int = 0
    busy: bool = True
    hosts: int = 0
    hungry: bool = False
    """It has room for hosts, and found none free."""
    wants: list[str] = field(default_factory=list)
    """Hosts for which it holds requests that no other worker can send."""
    visits: int = 0

    @classmethod
    def of_this_process(cls) -> Worker:
        name = f"{socket.gethostname()[:40]}-{os.getpid()}-{uuid.uuid4().hex[:6]}"
        return cls(name, _machine(), os.getpid())

    def has_exited(self) -> bool:
        """Whether it is known to be dead, which spares a restart the wait for its leases."""
        if not self.machine or self.machine != _machine():
            return False
        try:
            os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def read_profile(store: Store) -> Profile:
    value = store.get_values([_PROFILE]).get(_PROFILE)
    return Profile.load(value.data) if value else Profile()


def write_profile(store: Store, profile: Profile) -> None:
    store.put_values({_PROFILE: asdict(profile)})


def _versioned_run(store: Store) -> tuple[Run, Any]:
    value = store.get_values([_RUN]).get(_RUN)
    return (Run.load(value.data), value.version) if value else (Run(), None)


def read_run(store: Store) -> Run:
    """The latest run. Its number is 0 if there has been none."""
    return _versioned_run(store)[0]


def _workers(store: Store) -> list[Worker]:
    return [Worker.load(value.data) for value in store.list_values(_WORKERS).values()]


def live_workers(store: Store) -> list[Worker]:
    now = store.now()
    return [
        worker for worker in _workers(store) if worker.expires > now and not worker.has_exited()
    ]


def beat(store: Store, me: Worker, ttl: int) -> list[Worker]:
    """Store our heartbeat, clear up after dead workers, and return the live others."""
    now = store.now()
    alive = replace(me, at=now, expires=now + ttl + store.clock_margin)
    store.put_values({_WORKERS + me.name: asdict(alive)})
    peers = []
    for worker in _workers(store):
        if worker.has_exited() or worker.expires + _FORGET_WORKER_MS < now:
            store.expire(worker.name)
            leave(store, worker)
        elif worker.name != me.name and worker.expires > now:
            peers.append(worker)
    return peers


def leave(store: Store, worker: Worker) -> None:
    store.delete_values([_WORKERS + worker.name])


def join_run(store: Store, me: Worker, ttl: int, *, continuous: bool, interval: float) -> Run:
    """Join the run under way, or begin the next."""
    while True:
        peers = beat(store, me, ttl)
        run, version = _versioned_run(store)
        # A worker that is still joining, as we are, does not keep an old run going.
        alone = not any(peer.started for peer in peers)
        is_over = run.number == 0 or run.ended is not None
        if is_over or (
            alone and (run.continuous != continuous or run.schedule(store).old_enough(interval))
        ):
            run = _next_run(store, run, continuous)
        run.joins += 1
        if store.swap_value(_RUN, asdict(run), version):
            return run


def _next_run(store: Store, last: Run, continuous: bool) -> Run:
    now = store.now()
    summary = store.summary(now)
    has_backlog = store.summary(QUEUED).due > 0
    return Run(
        number=last.number + 1,
        started=now,
        continuous=continuous,
        generation=min(last.generation + 1, LAST_GENERATION) if has_backlog else 0,
        skipped=0 if continuous else summary.scheduled,
        next_due=summary.next_due,
    )


def keep_run_open(store: Store, number: int, *, busy: bool) -> Run:
    """Return the latest run. Ours is opened again if it ended just as we found more to do."""
    run, version = _versioned_run(store)
    if busy and run.number == number and run.ended is not None:
        store.swap_value(_RUN, asdict(replace(run, ended=None)), version)
    return run


def end_run(store: Store, me: Worker, number: int) -> None:
    """End the run, unless work has turned up or another worker is busy."""
    run, version = _versioned_run(store)
    if run.number != number or run.ended is not None:
        return
    busy = any(worker.busy and worker.name != me.name for worker in live_workers(store))
    if not busy and not store.pending(run.started):
        store.swap_value(_RUN, asdict(replace(run, ended=store.now())), version)


def is_transient(name: str) -> bool:
    """Whether the value means nothing in another store."""
    return name.startswith(_WORKERS)
