"""Going through a crawl's rows from the event loop, while the frontier goes on."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from scrapy_stormlike.core.frontier.connection import StoreConnection
from scrapy_stormlike.errors import Unavailable
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.batching import batches


async def sweep(
    conn: StoreConnection,
    work: Callable[[Store, list[UrlRecord]], int],
    status: Status | None = None,
) -> int:
    """Sum what `work` makes of the rows. Between batches, others get their turn at the store."""
    scan: Iterator[list[UrlRecord]] | None = None
    total = 0

    def step(store: Store) -> bool:
        nonlocal scan, total
        if scan is None:
            scan, total = batches(store.scan(status=status)), 0
        try:
            rows = next(scan, [])
            total += work(store, rows) if rows else 0
        except Unavailable:
            scan = None  # A scan that has failed would seem to have ended.
            raise
        return bool(rows)

    while await conn.call(step):
        pass
    return total
