"""The store as the event loop sees it: on a thread of its own, and patient with outages."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from scrapy_stormlike.errors import Unavailable
from scrapy_stormlike.stores.base import Store

logger = logging.getLogger(__name__)

T = TypeVar("T")

STOP_PATIENCE = 10.0

_LONGEST_PAUSE = 2.0
_REMINDER = 30.0


class StoreLink:
    def __init__(self, connect: Callable[[], Store]) -> None:
        self._connect = connect
        self._store: Store | None = None
        self._thread = ThreadPoolExecutor(1, "stormlike-store")
        self._reminded = 0.0
        self.failing_since: float | None = None
        """By `time.monotonic`, while the store is unavailable."""
        self.give_up_at = float("inf")
        """From then on `call` raises instead of waiting, so that a worker told to stop can."""

    def lose_patience(self) -> None:
        """The crawl is closing, so an outage may hold it up only a little longer."""
        self.give_up_at = min(self.give_up_at, time.monotonic() + STOP_PATIENCE)

    async def attempt(self, work: Callable[[Store], T]) -> T:
        """Run `work` once."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, work)

    async def call(self, work: Callable[[Store], T]) -> T:
        """Run `work`, again and again while the store is unavailable."""
        pause = 0.1
        failed = False
        while True:
            try:
                result = await self.attempt(work)
            except Unavailable as error:
                if time.monotonic() >= self.give_up_at:
                    raise
                failed = True
                self._note_outage(error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                # A store that only refuses writes still answers other callers' reads.
                if failed and self.failing_since is not None:
                    away = time.monotonic() - self.failing_since
                    logger.warning("The status store is back after %.0f s.", away)
                    self.failing_since = None
                return result

    async def close(self) -> None:
        if self._store is not None:
            await self.attempt(lambda store: store.close())
        self._thread.shutdown(wait=False)

    def _run(self, work: Callable[[Store], T]) -> T:
        if self._store is None:
            self._store = self._connect()
        return work(self._store)

    def _note_outage(self, error: Unavailable) -> None:
        now = time.monotonic()
        if self.failing_since is None:
            self.failing_since = now
        elif now - self._reminded < _REMINDER:
            return
        self._reminded = now
        logger.warning("The status store is unavailable, so the crawl waits: %s", error)
