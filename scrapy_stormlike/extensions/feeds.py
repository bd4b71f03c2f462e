"""Standing between Scrapy's feed slots and their storages."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import build_from_crawler

from scrapy_stormlike._internals.feeds import batch_uri
from scrapy_stormlike.core.identity import status_url
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.core.sink import Sink
from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.model import ReadyMade
from scrapy_stormlike.sinks.feeds import files, formats
from scrapy_stormlike.sinks.feeds.batches import Batch, Feed, numbered
from scrapy_stormlike.sinks.feeds.manager import FeedManager
from scrapy_stormlike.sinks.feeds.plans import plan
from scrapy_stormlike.sinks.feeds.writers import (
    Buffer,
    DirectWriter,
    OpaqueWriter,
    SpoolWriter,
    Writer,
)
from scrapy_stormlike.utils.urls import redact

logger = logging.getLogger(__name__)

_BUFFER_SIZE = 1 << 20
_TEND_EVERY = 60.0
_INTERRUPTIONS = {"shutdown", "stormlike_error"}


class FeedGuard(Sink):
    def __init__(
        self,
        crawler: Crawler,
        exporter: FeedExporter | None,
        fail: Callable[[Exception], None],
        item_lost: Callable[[str, Exception], None],
    ) -> None:
        """Without an exporter, it only stores what the run's other workers left in spools."""
        self._crawler, self._exporter, self._fail = crawler, exporter, fail
        self._item_lost = item_lost
        self._runtime = runtime = Runtime.of(crawler)
        assert runtime.run is not None
        self._run = runtime.run
        self._manager = manager = FeedManager(crawler)
        self._feeds, self._writers, self._writing = manager.feeds, manager.writers, manager.writing
        self._failed: list[Batch] = []
        self._closing = asyncio.Event()
        self._tending: asyncio.Task[None] | None = None
        self._is_ending = False
        runtime.add_sink(self)
        if exporter is None:
            return
        if isinstance(crawler.spider, ReadyMade):
            for name, kind in exporter.exporters.items():
                exporter.exporters[name] = formats.without_formulas(kind)
        is_on_server = not status_url(crawler.settings).startswith("sqlite:")
        for uri in exporter.feeds:
            feed, holds = plan(exporter, uri, self._run, is_on_server=is_on_server)
            if feed is not None:
                self._feeds[uri] = feed
            if holds:
                manager.held.add(uri)
                runtime.buffering.append(f"the feed {redact(uri)}")
        # Scrapy only logs a failed write, after which the page would count as done.
        crawler.signals.disconnect(exporter.item_scraped, signals.item_scraped)
        crawler.signals.connect(self._export, signals.item_scraped)
        crawler.signals.connect(self._prepare, signals.spider_opened)
        crawler.signals.connect(self._note_closing, signals.spider_closed)

    async def _prepare(self) -> None:
        try:
            await self._manager.open()
        except StorageError as error:
            self._fail(error)
        if self._run.continuous:
            self._tending = asyncio.create_task(self._tend())

    def _note_closing(self, reason: str) -> None:
        self._is_ending = reason not in _INTERRUPTIONS
        self._closing.set()

    def open(self) -> None:
        """Call once the feeds have their slots, and before the first item."""
        for slot in self._slots():
            feed = self._feeds.get(slot.uri_template)
            if feed is not None and (record := feed.record.read()).get("batches"):
                # Whether the feed is empty depends on the whole run.
                if feed.is_shared and not self._run.replays:
                    slot.store_empty = True
                elif not feed.is_shared and 1 not in record.get("free", ()):
                    slot.store_empty = False
        self._adopt_slots()

    def _slots(self) -> list[FeedSlot]:
        return self._exporter.slots if self._exporter else []

    def _adopt_slots(self) -> None:
        for slot in self._slots():
            if slot.file is None and slot.uri_template in self._feeds:
                slot.start_exporting = partial(self._begin, slot)  # type: ignore[method-assign]

    def _begin(self, slot: Any) -> None:
        """Start the slot's exporter on a file of ours."""
        feed = self._feeds[slot.uri_template]
        with self._writing(slot.uri):
            batch = feed.take_batch(self._manager.worker, partial(self._name, feed, slot))
            if feed.is_local:
                files.check_writable(batch.path)
            writer = self._writer(batch)
            if feed.is_batched:
                slot.batch_id = batch.number
            if slot.uri != batch.uri:
                slot.uri = batch.uri
                slot.storage = build_from_crawler(
                    feed.storage, self._crawler, slot.uri, feed_options=feed.options
                )
            slot.storage.open = lambda spider: writer.open()
            slot.storage.store = lambda file: deferred_from_coro(self._store(writer))
            slot.feed_options = {k: v for k, v in feed.options.items() if k != "postprocessing"}
            del slot.start_exporting
            slot.start_exporting()
            slot.feed_options = feed.options
            writer.begin(slot.exporter, [] if feed.is_opaque else self._tail(slot))
            if not feed.is_opaque:
                slot.finish_exporting = partial(self._end, slot, writer)
        self._writers.append(writer)

    def _name(self, feed: Feed, slot: FeedSlot, number: int) -> str:
        uri = slot.uri
        if feed.is_batched and number != slot.batch_id:
            uri = batch_uri(self._exporter, slot, number)
        if self._manager.registry.machine > 1 and not (feed.is_local or feed.is_rolled):
            uri = numbered(uri, self._manager.registry.machine)
        return uri

    def _writer(self, batch: Batch) -> Writer:
        run, worker, buffering = self._run, self._manager.worker, self._runtime.buffering
        if batch.feed.is_direct:
            return DirectWriter(
                batch,
                worker,
                buffering,
                self._manager.registry,
                may_replay=run.may_replay or run.replays,
                shares_header=run.mode == "incremental",
            )
        return (OpaqueWriter if batch.feed.is_opaque else SpoolWriter)(batch, worker, buffering)

    def _tail(self, slot: FeedSlot) -> list[bytes]:
        """What the exporter will write last, which another process may have to write for it."""
        kind, options, buffer = slot.exporters[slot.format], slot.feed_options, Buffer()
        if not formats.has_tail(kind):
            return []
        shared = {"encoding": options["encoding"], "indent": options["indent"]}
        exporter = build_from_crawler(
            kind, self._crawler, buffer, **shared, **options["item_export_kwargs"]
        )
        exporter.start_exporting()
        buffer.take()
        exporter.finish_exporting()
        return buffer.take()

    def _end(self, slot: FeedSlot, writer: Writer) -> None:
        with suppress(StorageError), self._writing(slot.uri):
            writer.flush()
        FeedSlot.finish_exporting(slot)
        writer.buffer.take()

    def _export(self, item: Any, spider: Spider) -> None:
        assert self._exporter is not None
        try:
            self._exporter.item_scraped(item, spider)
            for writer in self._writers:
                if writer.buffer.size > _BUFFER_SIZE:
                    with self._writing(writer.batch.feed.uri):
                        writer.flush()
        except StorageError as error:
            self._fail(error)
        except OSError as error:
            self._manager.error = StorageError(f"a feed cannot be written: {error}")
            self._fail(self._manager.error)
        except Exception as error:
            self._item_lost("feed", error)
            raise
        finally:
            self._adopt_slots()

    async def flush(self) -> None:
        if self._manager.error is not None:
            raise self._manager.error
        if any(
            writer.buffer.size and writer.batch.feed.is_shared and not writer.has_written
            for writer in self._writers
            if isinstance(writer, DirectWriter)
        ):
            # Another machine may have joined since, and written to the same file.
            await self._manager.registry.update()
        for writer in self._writers:
            with self._writing(writer.batch.feed.uri):
                writer.flush()
        for slot in self._slots():
            is_stream = slot.uri_template not in self._feeds
            if is_stream and slot.file is not None and not slot.file.closed:
                with self._writing(slot.uri):
                    slot.file.flush()

    async def _tend(self) -> None:
        """A continuous run cannot leave its spools until it closes."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _TEND_EVERY)
                return
            due = list(self._failed)
            for writer in self._writers:
                feed = writer.batch.feed
                if isinstance(writer, SpoolWriter) and feed.is_rolled and feed.is_local:
                    writer.next_part()
                    due.append(writer.batch)
            for batch in due:
                uri = redact(batch.feed.uri)
                try:
                    await self._manager.uploader.deliver(batch)
                except Exception as error:
                    logger.warning("The feed %s waits in its spool: %s", uri, error)
                    continue
                if batch.feed.is_batched and batch in self._failed:
                    self._failed.remove(batch)
                    batch.forget()

    async def _store(self, writer: Writer) -> None:
        batch, feed = writer.batch, writer.batch.feed
        with self._writing(feed.uri):
            writer.close()
        self._writers.remove(writer)
        if isinstance(writer, DirectWriter):
            with self._writing(feed.uri):
                await asyncio.to_thread(files.sync, writer.path)
        elif self._is_ending or not feed.is_deferred:
            if feed.is_shared:
                with self._writing(feed.uri):
                    self._manager.drop_redone(feed)
            try:
                await self._manager.uploader.deliver(batch)
            except Exception:
                # Scrapy logs it. It stays in its spool, to be tried again on closing or sooner.
                self._failed.append(batch)
                raise
        if self._run.continuous and not feed.is_shared:
            batch.forget()

    async def finish(self, complete: bool) -> None:
        await self._manager.finish()

    async def close(self) -> None:
        try:
            if self._tending is not None:
                await self._tending
            await self.flush()
            await self._manager.settle()
        finally:
            self._manager.close()
