"""Waiting for a store or a sink that is unavailable."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from scrapy_stormlike.errors import Unavailable

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0
_REMINDER = 30.0


class Outage:
    """Tells the log when something becomes unavailable, that it still is, and when it is back."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._reminded = 0.0
        self.since: float | None = None
        """By `time.monotonic`, while it lasts."""

    def note(self, error: Exception) -> None:
        now = time.monotonic()
        if self.since is None:
            self.since = now
        elif now - self._reminded < _REMINDER:
            return
        self._reminded = now
        trace = None if isinstance(error, Unavailable) else error
        logger.warning(
            "%s is unavailable, so the crawl waits: %s", self.name, error, exc_info=trace
        )

    def end(self) -> None:
        if self.since is not None:
            logger.warning("%s is back after %.0f s.", self.name, time.monotonic() - self.since)
            self.since = None


async def wait_out(
    work: Callable[[], Awaitable[T]], give_up: Callable[[], bool], outage: Outage | None = None
) -> T:
    """Run `work` again while it raises `Unavailable`, which is passed on once `give_up` says so."""
    pause = 0.0
    while True:
        try:
            result = await work()
        except Unavailable as error:
            if give_up():
                raise
            if outage:
                outage.note(error)
            pause = min(2 * pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            await asyncio.sleep(pause)
        else:
            # Only a call that failed can tell: a store that refuses writes still answers reads.
            if outage and pause:
                outage.end()
            return result
