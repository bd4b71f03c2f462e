"""The index as the event loop sees it: a queue that is written in bulks, on a thread."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from scrapy_stormlike.core.outages import Outage, wait_out
from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable
from scrapy_stormlike.settings import indexing
from scrapy_stormlike.sinks.indexers import open_indexer
from scrapy_stormlike.sinks.indexers.base import Ref
from scrapy_stormlike.sinks.indexers.claims import Claim, apply

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

logger = logging.getLogger(__name__)

T = TypeVar("T")

_BULKS_QUEUED = 3
_LOOK_EVERY = 0.25
_LOOK_UP_SIZE = 1000


class IndexWriter:
    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self.indexer = open_indexer(indexing.INDEX_URL(settings), settings)
        self._stats = crawler.stats
        self._bulk_size = indexing.INDEX_BULK_SIZE(settings)
        self._bulk_bytes = indexing.INDEX_BULK_BYTES(settings)
        self._interval = max(indexing.INDEX_FLUSH_INTERVAL(settings), 0.05)
        self._overwrite = indexing.INDEX_OVERWRITE(settings)
        self._thread = ThreadPoolExecutor(1, "stormlike-index")
        self._prepared = False
        self._queue: deque[Claim] = deque()
        self._queued_bytes = 0
        self._added = 0
        self._writing = asyncio.Lock()
        self._bulk_ready = asyncio.Event()
        self._progress = asyncio.Event()
        self._asked: dict[asyncio.Future[dict[Ref, str]], Collection[Ref]] = {}
        self._asking = asyncio.Lock()
        self._outage = Outage("The index")

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            self._queue.append(claim)
            self._queued_bytes += claim.size
            self._added += 1
        if self._holds(1):
            self._bulk_ready.set()

    async def wait_for_room(self, give_up: Callable[[], bool]) -> None:
        while self._holds(_BULKS_QUEUED) and not give_up():
            self._progress.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._progress.wait(), _LOOK_EVERY)

    async def prepare(self) -> None:
        with suppress(Unavailable):
            await self._attempt(lambda: None)

    async def flush(self) -> None:
        """Write all that was added until now, or raise."""
        goal = self._added
        async with self._writing:
            while self._added - len(self._queue) < goal:
                await self._write_bulk()

    async def keep_flushing(self) -> None:
        """Write whenever a bulk is full or old enough, until cancelled or a `StorageError`."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._bulk_ready.wait(), self._interval)
            await self.drain(give_up=lambda: False)
            if not self._holds(1):
                self._bulk_ready.clear()

    async def drain(self, give_up: Callable[[], bool]) -> None:
        """Flush, again and again while the index is unavailable."""
        with suppress(Unavailable):
            await wait_out(self.flush, give_up)

    async def marks(self, refs: Collection[Ref]) -> dict[Ref, str]:
        return await self._attempt(lambda: self.indexer.marks(refs))

    async def marks_at_hand(self, refs: Collection[Ref]) -> dict[Ref, str]:
        """The marks of at least these documents, or none if the index does not answer.

        Callers that wait at the same time share one look-up.
        """
        answer: asyncio.Future[dict[Ref, str]] = asyncio.Future()
        self._asked[answer] = refs
        async with self._asking:
            if not answer.done():
                asked = dict(islice(self._asked.items(), _LOOK_UP_SIZE))
                wanted = {ref for some in asked.values() for ref in some}
                found = {}
                if self._outage.since is None:
                    with suppress(Unavailable, StorageError):
                        found = await self._call(lambda: self.indexer.marks(wanted))
                for waiter in asked:
                    waiter.set_result(found)
                    del self._asked[waiter]
        return answer.result()

    async def close(self) -> None:
        if self._prepared and self._outage.since is None:
            with suppress(Unavailable, StorageError):
                await self._call(self.indexer.publish)
        await asyncio.wrap_future(self._thread.submit(self.indexer.close))
        self._thread.shutdown(wait=False)

    def _holds(self, bulks: int) -> bool:
        return (
            len(self._queue) >= bulks * self._bulk_size
            or self._queued_bytes >= bulks * self._bulk_bytes
        )

    def _next_bulk(self) -> list[Claim]:
        bulk: list[Claim] = []
        size = 0
        for claim in islice(self._queue, self._bulk_size):
            size += claim.size
            if bulk and size > self._bulk_bytes:
                break
            bulk.append(claim)
        return bulk

    async def _write_bulk(self) -> None:
        bulk = self._next_bulk()
        counts = await self._attempt(lambda: apply(self.indexer, bulk, overwrite=self._overwrite))
        self._outage.end()
        for claim in bulk:
            self._queued_bytes -= self._queue.popleft().size
            if claim.refusal is not None:
                logger.warning("The index refused %r: %s", claim.ref.key, claim.refusal)
        self._progress.set()
        counts["bulks"] = 1
        for name, count in counts.items():
            if count:
                self._stats.inc_value(f"stormlike/index/{name}", count)

    async def _attempt(self, work: Callable[[], T]) -> T:
        """As `_call`, for work whose failure counts as an outage."""
        try:
            return await self._call(work)
        except Unavailable as error:
            self._stats.inc_value("stormlike/index/retries")
            self._outage.note(error)
            raise

    async def _call(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._run, work))

    def _run(self, work: Callable[[], T]) -> T:
        try:
            if not self._prepared:
                self.indexer.prepare()
                self._prepared = True
            return work()
        except ConfigError as error:
            raise StorageError(str(error)) from None
        except Unavailable:
            # It may come back empty.
            self._prepared = False
            raise
