"""The store as the event loop sees it: on a thread of its own, and patient with outages."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from scrapy_stormlike.core.outages import Outage, wait_out
from scrapy_stormlike.stores.base import Store

T = TypeVar("T")

STOP_PATIENCE = 10.0


class StoreConnection:
    def __init__(self, connect: Callable[[], Store]) -> None:
        self._connect = connect
        self._store: Store | None = None
        self._thread = ThreadPoolExecutor(1, "stormlike-store")
        self._outage = Outage("The status store")
        self.give_up_at = float("inf")
        """From then on `call` raises instead of waiting, so that a worker told to stop can."""

    @property
    def failing_since(self) -> float | None:
        return self._outage.since

    def lose_patience(self) -> None:
        """The crawl is closing, so an outage may hold it up only a little longer."""
        self.give_up_at = min(self.give_up_at, time.monotonic() + STOP_PATIENCE)

    def has_given_up(self) -> bool:
        return time.monotonic() >= self.give_up_at

    async def attempt(self, work: Callable[[Store], T]) -> T:
        """Run `work` once."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, work)

    async def call(self, work: Callable[[Store], T]) -> T:
        """Run `work`, again and again while the store is unavailable."""
        return await wait_out(lambda: self.attempt(work), self.has_given_up, self._outage)

    async def close(self) -> None:
        if self._store is not None:
            await self.attempt(lambda store: store.close())
        self._thread.shutdown(wait=False)

    def _run(self, work: Callable[[Store], T]) -> T:
        if self._store is None:
            self._store = self._connect()
        return work(self._store)
