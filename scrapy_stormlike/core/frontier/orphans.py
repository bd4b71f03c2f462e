"""Removing the stored requests that an own spider no longer yields. These functions block."""

from __future__ import annotations

from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.batching import batches

_RUNS = 3


def stamp(parent: UrlRecord | None, run: int) -> list[str | int]:
    """What a request notes of the page that yields it."""
    if parent is None:
        return ["", 0, run]
    private = parent.private
    # What only the clock still fetches must not keep its own links alive.
    if "yielded" in private:
        run = min(run, private["yielded"][2])
    return [parent.key, private.get("parses", 0) + 1, run]


def _runs_allowed(row: UrlRecord) -> int:
    """A request that the clock never repeats is spent once it has been sent."""
    return 1 if row.private.get("once") else _RUNS


def _is_suspect(row: UrlRecord, run: int) -> bool:
    if (yielded := row.private.get("yielded")) is None:
        return False
    was_injected = row.private.get("seed") and yielded[0]
    is_indexed = len(row.private.get("index", ())) > 1
    return run - yielded[2] >= _runs_allowed(row) and not was_injected and not is_indexed


def _is_orphan(row: UrlRecord, parent: UrlRecord | None) -> bool:
    """A parent that was not due, failed or answered 304 has had no chance to yield it."""
    if parent is None:
        return True
    return bool(parent.private.get("parses", 0) - row.private["yielded"][1] >= _runs_allowed(row))


def remove_orphans(store: Store, run: int) -> int:
    """Call it after a complete run. Return how many went."""
    removed, more = 0, True
    while more:
        more = False
        for rows in batches(row for row in store.scan() if _is_suspect(row, run)):
            parents = store.get({key for row in rows if (key := row.private["yielded"][0])})
            keys = [r.key for r in rows if _is_orphan(r, parents.get(r.private["yielded"][0]))]
            store.delete(keys)
            removed += len(keys)
            more |= bool(keys)
    return removed
