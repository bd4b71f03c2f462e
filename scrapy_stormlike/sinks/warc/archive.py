"""The archive as the event loop sees it: records wait in memory for a thread to write them."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from scrapy_stormlike.sinks.warc.files import Series
from scrapy_stormlike.sinks.warc.records import Record
from scrapy_stormlike.sinks.warc.repair import close_abandoned


class Archive:
    def __init__(self, series: Series) -> None:
        self._series = series
        self._thread = ThreadPoolExecutor(1, "stormlike-warc")
        self._waiting: list[list[Record]] = []
        self._waiting_bytes = 0
        self.backlog = 0
        """Bytes added and not yet on disk."""

    async def repair(self) -> None:
        await asyncio.to_thread(close_abandoned, self._series.folder)

    def add(self, records: list[Record]) -> None:
        size = sum(len(record.head) + len(record.body) for record in records)
        self._waiting.append(records)
        self._waiting_bytes += size
        self.backlog += size

    async def flush(self, *, close: bool = False) -> None:
        """Return when all that was added is on disk, or raise a StorageError."""
        groups, size = self._waiting, self._waiting_bytes
        self._waiting, self._waiting_bytes = [], 0
        # Even with nothing to write, this queues behind any earlier flush and learns its fate.
        write = partial(self._series.write, groups, close=close)
        try:
            # The records are this call's alone now, so they must outlive its cancellation.
            await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._thread, write))
        finally:
            self.backlog -= size
