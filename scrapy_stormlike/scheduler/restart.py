"""Running `start()` once more, for a store that may have lost what it yielded."""

from __future__ import annotations

import asyncio

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_stormlike._internals.engine import is_closing
from scrapy_stormlike.core.frontier.facade import Frontier
from scrapy_stormlike.scheduler.enqueuer import Enqueuer

_LOOK_EVERY = 0.5


class Restart:
    def __init__(self, crawler: Crawler, frontier: Frontier, enqueuer: Enqueuer) -> None:
        self._crawler, self._frontier, self._enqueuer = crawler, frontier, enqueuer
        self._one_at_a_time = asyncio.Lock()

    async def __call__(self) -> None:
        """Its items are left out, since they have been exported."""
        engine = self._crawler.engine
        await self._enqueuer.renew_dupefilter()
        async with self._one_at_a_time:
            while self._frontier.starting:
                await asyncio.sleep(_LOOK_EVERY)
            self._enqueuer.keys.forget_starts()
            start = await engine.scraper.spidermw.process_start()
            assert start is not None
            async for output in start:
                if is_closing(engine):
                    return
                if isinstance(output, Request):
                    engine.crawl(output)
                await self._frontier.wait_for_room()
