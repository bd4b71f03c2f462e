"""Requests that were dropped as duplicates of one in another worker's memory. These block.

That worker may die. The page that it would have done again may be the very one that has just
yielded the duplicate, and is now stored as done. So the way to each such request is kept.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.frontier.records import OF_THE_RUN
from scrapy_stormlike.core.frontier.writes import modify
from scrapy_stormlike.core.policy.transitions import undone
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.stores.base import Store

_AWAITED = f"{OF_THE_RUN}awaited/"


def is_held(row: UrlRecord) -> bool:
    """Whether the request, or else what it yielded, may be in one worker's memory only."""
    return "local" in row.private and (row.status is Status.DISCOVERED or "worker" in row.private)


def _way_to(visit: ScheduledVisit) -> list[str]:
    keys, parent = [], visit.parent
    while parent is not None and not parent.per_process:
        keys.append(parent.row.key)
        parent = parent.parent if parent.in_memory else None
    return keys


def note(store: Store, visits: Iterable[ScheduledVisit]) -> None:
    if ways := {_AWAITED + v.row.key: way for v in visits if (way := _way_to(v))}:
        store.put_values(ways)


def recover(store: Store, workers: Collection[str]) -> bool:
    """Undo the ways to those that none of the live `workers` holds. Call it while all are idle."""
    ways = {name.removeprefix(_AWAITED): v.data for name, v in store.list_values(_AWAITED).items()}
    if not ways:
        return False
    rows = store.get(ways)
    alive = {key for key, row in rows.items() if row.private.get("worker") in workers}
    lost = [key for key in rows.keys() - alive if rows[key].status is Status.DISCOVERED]
    steps = {step for key in lost for step in ways[key]}
    modify(store, steps, lambda row: None if row.status is Status.DISCOVERED else undone(row))
    store.delete_values([_AWAITED + key for key in ways.keys() - alive])
    return bool(steps)
