"""Making a batch's file from its spool, and storing it."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from itertools import chain, count, dropwhile
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FileFeedStorage
from scrapy.extensions.postprocessing import PostProcessingManager
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import build_from_crawler

from scrapy_stormlike.sinks.feeds import files, ledger, spool
from scrapy_stormlike.sinks.feeds.batches import Batch, numbered
from scrapy_stormlike.sinks.feeds.registry import FeedRegistry
from scrapy_stormlike.sinks.feeds.writers import from_json


@asynccontextmanager
async def holding(path: Path) -> AsyncIterator[None]:
    lock = FileLock(path, blocking=False)
    while True:
        try:
            lock.acquire()
            break
        except Timeout:
            await asyncio.sleep(0.05)
    try:
        yield
    finally:
        lock.release()


def _document(record: dict[str, Any], parts: list[Path]) -> Iterator[bytes]:
    items: Iterator[bytes] = chain.from_iterable(chain.from_iterable(map(spool.read, parts)))
    if record.get("commas"):
        items = dropwhile({b",", b"\n"}.__contains__, items)
    return chain(from_json(record["head"]), items, from_json(record["tail"]))


def _write(file: IO[bytes], writes: Iterable[bytes], options: dict[str, Any]) -> None:
    plugins = options.get("postprocessing")
    target = PostProcessingManager(plugins, file, options) if plugins else file
    for data in writes:
        target.write(data)
    if plugins:
        target.close()


class BatchUploader:
    def __init__(
        self, crawler: Crawler, registry: FeedRegistry, is_idle: Callable[[Path], bool]
    ) -> None:
        """`is_idle` tells whether nobody will write to a part of a spool any more."""
        self._crawler, self._registry, self._is_idle = crawler, registry, is_idle

    async def deliver(self, batch: Batch) -> bool:
        """Store the batch, unless it is stored as it stands. Return whether there was a need."""
        async with holding(batch.feed.folder / "delivery.lock"):
            if batch.feed.is_rolled:
                return await self._roll(batch)
            record, parts = batch.record.read(), batch.parts()
            sizes = {part.name: part.stat().st_size for part in parts}
            if "head" not in record:
                # It was rewound and not filled again, and a remote file cannot be removed.
                if blank := record.get("blank") is not None:
                    await self._upload(batch, from_json(record["blank"]))
                    with batch.record.edit() as record:
                        record.pop("blank", None)
                return blank
            is_unfinished = batch.feed.is_opaque and not parts
            if record.get("done") or record.get("stored") == sizes or is_unfinished:
                return False
            await self._store(batch, _document(record, parts), batch.folder, replace=True)
            with batch.record.edit() as record:
                record["stored"], record["done"] = sizes, not batch.feed.is_shared
            if not batch.feed.is_shared:
                for part in parts:
                    part.unlink()
            return True

    async def _roll(self, batch: Batch) -> bool:
        rolling, rolled = batch.folder / "rolling", batch.folder / "rolled"
        record = batch.record.read()
        idle = list(filter(self._is_idle, batch.parts()))
        if "head" not in record or (record.get("rolled") and not idle and not rolling.exists()):
            return False
        rolling.mkdir(exist_ok=True)
        for part in idle:
            part.replace(rolling / part.name)
        is_first = not record.get("rolled")
        is_gone = batch.feed.is_local and not batch.path.exists()
        if not (is_first or is_gone or record["tail"]):
            record["head"] = []
        document = _document(record, sorted(rolling.glob("*.part")))
        await self._store(batch, document, rolling, replace=is_first)
        shutil.rmtree(rolled, ignore_errors=True)
        rolling.replace(rolled)
        with batch.record.edit() as record:
            record["rolled"] = True
        shutil.rmtree(rolled)
        return True

    async def _store(
        self, batch: Batch, writes: Iterable[bytes], folder: Path, *, replace: bool
    ) -> None:
        feed = batch.feed
        if not batch.record.read().get("claimed"):
            await self._registry.update()
            with batch.record.edit() as record:
                if feed.is_local:
                    record["uri"] = self._free_name(record["uri"])
                record["claimed"] = True
        if not feed.is_local:
            await self._upload(batch, writes)
        elif feed.options.get("overwrite") and replace:
            await asyncio.to_thread(_overwrite, batch, writes)
        else:
            await asyncio.to_thread(_append, batch, writes, folder)

    def _free_name(self, uri: str) -> str:
        names = chain([uri], (numbered(uri, number) for number in count(2)))
        taken = self._registry.written_elsewhere
        return next(name for name in names if not taken(Path(FileFeedStorage(name).path)))

    async def _upload(self, batch: Batch, writes: Iterable[bytes]) -> None:
        feed = batch.feed
        storage = build_from_crawler(
            feed.storage, self._crawler, batch.uri, feed_options=feed.options
        )
        file = storage.open(self._crawler.spider)
        await asyncio.to_thread(_write, file, writes, feed.options)
        await ensure_awaitable(storage.store(file))


def _overwrite(batch: Batch, writes: Iterable[bytes]) -> None:
    with files.locked(batch.path), batch.path.open("wb") as file:
        _write(file, writes, batch.feed.options)
    files.sync(batch.path)


def _append(batch: Batch, writes: Iterable[bytes], folder: Path) -> None:
    """Append a document, in place of the one that the ledger in `folder` records."""
    path, draft, receipt = batch.path, folder / "document", folder / "document.ledger"
    with draft.open("wb") as file:
        file.raw.name = str(path)  # type: ignore[attr-defined]  # Gzip records the name.
        _write(file, writes, batch.feed.options)
    ledger.withdraw(path, [receipt] if receipt.exists() else [], whole=True)
    with draft.open("rb") as document, files.locked(path) as feed:
        with files.mapped(document) as content:
            ledger.note(receipt, feed, content)
        files.splice(feed, files.size_of(feed), files.blocks(document, 0, files.size_of(document)))
    draft.unlink()
    files.sync(path)
