"""Bringing a store that an earlier release wrote up to this one's format.

Under a lock, a migration first raises the version, which keeps earlier releases out. It then takes
each crawl through the steps, and last records that it is done. If it is killed, the next process
does it again, so every step must be safe to repeat. Steps spell out the names that they read, since
those belong to the old format and must not follow today's code.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any

from scrapy_stormlike.errors import StorageError, Unavailable
from scrapy_stormlike.stores.base import PART, Store, part_name
from scrapy_stormlike.stores.formats import CURRENT, FORMAT, Format
from scrapy_stormlike.stores.liveness import has_exited, this_machine

logger = logging.getLogger(__name__)

_LOCK_PART = part_name("", "migration")
_LOCK = "lock"
_LOCK_SECONDS = 30
_POLL = 0.5
_PATIENCE_MS = 60_000


def note_injected_urls(store: Store) -> None:
    """An own spider that takes injected URLs stays incremental, now that batch is the default."""
    profile = store.get_values(["profile"]).get("profile")
    if profile and profile.data.get("ready_made", True):
        return
    if any(
        row.private.get("seed") and row.request is None and not row.private.get("local")
        for row in store.scan()
    ):
        store.put_values({"injected": True})


STEPS: dict[int, Callable[[Store], None]] = {2: note_injected_urls}
"""By the format to which each brings one crawl."""


def migrate(store: Store, open_crawl: Callable[[str], Store]) -> None:
    """Return once the whole database that `store` is in has the current format."""
    if store.check_format() == CURRENT:
        return
    with _alone(open_crawl):
        if (found := store.check_format()) == CURRENT:
            return
        _refuse_while_in_use(store, open_crawl, found)
        store.write_format(Format(FORMAT, found.migrated))
        try:
            # One may have started just before the version went up.
            _refuse_while_in_use(store, open_crawl, found)
        except StorageError:
            store.write_format(found)
            raise
        logger.warning(
            "%s is being migrated from format %d to %d. Earlier releases will no longer open it.",
            *(store.label, found.migrated, FORMAT),
        )
        for version in range(found.migrated + 1, FORMAT + 1):
            for _, crawl in _each_crawl(store, open_crawl):
                STEPS[version](crawl)
            store.check_format()
            store.write_format(Format(FORMAT, version))


def _each_crawl(store: Store, open_crawl: Callable[[str], Store]) -> Iterator[tuple[str, Store]]:
    for name in store.crawls():
        if name != _LOCK_PART:
            with open_crawl(name) as crawl:
                yield name, crawl


def _is_alive(process: dict[str, Any], now: int) -> bool:
    return process["expires"] > now and not has_exited(process["machine"], process["pid"])


def _live_workers(store: Store, open_crawl: Callable[[str], Store]) -> dict[str, int]:
    """When the heartbeat of each runs out."""
    return {
        f"{beat.data['name']} of the crawl {name.partition(PART)[0]!r}": beat.data["expires"]
        for name, crawl in _each_crawl(store, open_crawl)
        for beat in crawl.list_values("workers/").values()
        if _is_alive(beat.data, crawl.now())
    }


def _refuse_while_in_use(store: Store, open_crawl: Callable[[str], Store], found: Format) -> None:
    """Any worker is an older one: those of this release are waiting for the migration."""
    first = workers = _live_workers(store, open_crawl)
    # Of one that was killed in another container, we can only see that it beats no more.
    if first and max(first.values()) < store.now() + _PATIENCE_MS:
        logger.info("Waiting to see whether these workers are alive: %s.", ", ".join(first))
        while workers and workers.items() <= first.items():
            time.sleep(_POLL)
            workers = _live_workers(store, open_crawl)
    if workers:
        raise StorageError(
            f"{store.label} must be migrated from format {found.migrated} to {FORMAT}, but an "
            f"earlier release is using it: {', '.join(workers)}. Stop its workers, and start again."
        )


@contextmanager
def _alone(open_crawl: Callable[[str], Store]) -> Iterator[None]:
    """Hold the database's lock. It passes on if its holder dies."""
    with open_crawl(_LOCK_PART) as store:
        if not _take_lock(store):
            logger.info("%s is being migrated by another process.", store.label)
            while not _take_lock(store):
                time.sleep(_POLL)
        done = Event()

        def renew() -> None:
            while not done.wait(_LOCK_SECONDS / 3):
                with suppress(Unavailable):
                    store.put_values({_LOCK: _holder(store)})

        renewer = Thread(target=renew, name="stormlike-migration", daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            store.reset()


def _holder(store: Store) -> dict[str, Any]:
    expires = store.now() + round(_LOCK_SECONDS * 1000) + store.clock_margin
    return {"machine": this_machine(), "pid": os.getpid(), "expires": expires}


def _take_lock(store: Store) -> bool:
    holder, version = store.get_value(_LOCK)
    if holder and _is_alive(holder, store.now()):
        return False
    return store.swap_value(_LOCK, _holder(store), version)
