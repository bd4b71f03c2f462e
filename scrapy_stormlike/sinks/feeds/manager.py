"""Looking after all that the run has written on this machine, whichever process wrote it."""

from __future__ import annotations

import asyncio
import json
import logging
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from scrapy.crawler import Crawler

from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.sinks.feeds import files
from scrapy_stormlike.sinks.feeds.batches import Feed, without_userinfo
from scrapy_stormlike.sinks.feeds.delivery import BatchUploader, holding
from scrapy_stormlike.sinks.feeds.plans import remember, remembered
from scrapy_stormlike.sinks.feeds.registry import FeedRegistry
from scrapy_stormlike.sinks.feeds.writers import Writer
from scrapy_stormlike.utils.urls import digest, redact

logger = logging.getLogger(__name__)


def _tag(worker: str) -> str:
    return digest(worker)[:16]


class FeedManager:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._runtime = runtime = Runtime.of(crawler)
        assert runtime.run is not None and runtime.store is not None
        self._run, self.worker = runtime.run, _tag(runtime.worker)
        self._folder = runtime.run.folder / "feeds"
        self._alive = FileLock(self._folder / f"{self.worker}.alive")
        self.registry = FeedRegistry(runtime.store, runtime.run.id)
        self.uploader = BatchUploader(crawler, self.registry, self._is_idle)
        self.feeds: dict[str, Feed] = {}
        """This process's feeds, by their URI templates."""
        self.held: set[str] = set()
        """Those of them whose pages are done again if this worker dies."""
        self.writers: list[Writer] = []
        self.error: StorageError | None = None

    @contextmanager
    def writing(self, uri: str) -> Iterator[None]:
        """After one failure items are missing, so no later page may count as done."""
        try:
            yield
        except Exception as error:
            message = f"the feed {redact(uri)} cannot be written: {error}"
            self.error = self.error or StorageError(message)
            raise self.error from error

    async def open(self) -> None:
        if not self.feeds:
            return
        with self.writing(next(iter(self.feeds))):
            self._run.folder.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            for path in self._folder.glob("*.alive"):
                self._is_alive(path.stem)  # It removes the marks of the dead.
            self._alive.acquire()
            await self._enrol()
        for uri, feed in self.feeds.items():
            with self.writing(uri):
                remember(feed)
                if self._run.replays:
                    await asyncio.to_thread(feed.rewind, None)
        if self._run.replays:
            for feed in self._other_feeds():
                shutil.rmtree(feed.folder)  # Its items all go to the feeds now asked for.
        await self._sweep(shared=False)

    async def _enrol(self) -> None:
        registry, path = self.registry, self._folder / "machine.json"
        async with holding(self._folder / "lock"):
            await registry.update()
            if self._run.replays and registry.machines and not path.exists():
                logger.warning("The run's folder is gone. Feeds that it appended to repeat items.")
            if self._run.replays or not path.exists():
                draft = path.with_suffix(".draft")
                draft.write_text(json.dumps(await registry.enrol(alone=self._run.replays)))
                draft.replace(path)
            registry.machine = json.loads(path.read_text())
        if registry.machine > 1:
            logger.info("Other machines have written part of this run's items to their own files.")
        spools = {
            f"{self.worker}/{feed.folder.name}": {
                "machine": registry.machine,
                "where": f"{redact(without_userinfo(uri))} on {socket.gethostname()}",
            }
            for uri, feed in self.feeds.items()
            if not (feed.is_direct or uri in self.held or self._run.continuous)
        }
        await registry.update(lambda data: data["unstored"].update(spools))

    def _is_alive(self, worker: str) -> bool:
        path = self._folder / f"{worker}.alive"
        if worker == self.worker or not path.exists():
            return False
        try:
            with FileLock(path, blocking=False), suppress(OSError):
                path.unlink()
        except Timeout:
            return True
        return False

    def _is_idle(self, part: Path) -> bool:
        is_open = any(getattr(writer, "part", None) == part for writer in self.writers)
        return not is_open and not self._is_alive(part.suffixes[0][1:])

    def _other_feeds(self) -> list[Feed]:
        """The local feeds that only other processes of the run were given."""
        mine = {feed.folder for feed in self.feeds.values()}
        folders = (path.parent for path in self._folder.glob("*/feed.json"))
        return [feed for folder in folders if folder not in mine and (feed := remembered(folder))]

    def _redone(self) -> frozenset[str]:
        assert self._runtime.frontier is not None
        # Workers may have died since this one started.
        return frozenset(map(_tag, {*self._run.redone, *self._runtime.frontier.run.redone}))

    def drop_redone(self, feed: Feed) -> None:
        if redone := self._redone():
            feed.rewind(redone)

    async def _sweep(self, *, shared: bool, deferred: bool = False) -> set[str]:
        """Store what dead workers left, and what failed before. Return the feeds so dealt with."""
        swept = set()
        for feed in [*self.feeds.values(), *self._other_feeds()]:
            with self.writing(feed.uri):
                self.drop_redone(feed)
                if (feed.is_shared and not shared) or (feed.is_deferred and not deferred):
                    continue
                for batch in feed.batches():
                    record = batch.record.read()
                    if not record or self._is_alive(record["owner"] or ""):
                        continue
                    if feed.is_direct:
                        await asyncio.to_thread(files.sync, batch.path)
                    elif (shared or "head" in record) and await self.uploader.deliver(batch):
                        logger.info("Stored the spooled feed %s", redact(batch.uri))
                    if self._run.continuous and not feed.is_shared:
                        batch.forget()
            swept.add(feed.folder.name)
        return swept

    async def settle(self, *, deferred: bool = False) -> None:
        """Sweep, and strike the spools that are now stored from the registry."""
        registry = self.registry
        if not self._folder.exists():
            return
        await registry.update()
        with suppress(FileNotFoundError):
            registry.machine = json.loads((self._folder / "machine.json").read_text())
        ended = [
            name
            for name, spool in registry.unstored.items()
            if spool["machine"] == registry.machine and not self._is_alive(name.split("/")[0])
        ]
        swept = await self._sweep(shared=True, deferred=deferred)
        stored = [name for name in ended if name.split("/")[1] in swept]
        await registry.update(lambda data: [data["unstored"].pop(name, None) for name in stored])

    def close(self) -> None:
        self._alive.release()

    async def finish(self) -> None:
        await self.settle(deferred=True)
        await self.registry.update()
        left = {
            name: spool
            for name, spool in self.registry.unstored.items()
            if (worker := name.split("/")[0]) not in self._redone() and not self._is_alive(worker)
        }
        if not left:
            return
        places = ", ".join(sorted({spool["where"] for spool in left.values()}))
        problem = f"a worker did not store its items in the feed {places}"
        if all(spool.get("told") for spool in left.values()):
            self._crawler.stats.inc_value("stormlike/undone/items not in their feed", len(left))
            logger.error("Items are missing: %s.", problem)
            return
        told = {name: spool | {"told": True} for name, spool in left.items()}
        await self.registry.update(lambda data: data["unstored"].update(told))
        raise StorageError(
            f"{problem}. Start the crawl there with that feed to store them, "
            "or again here to end the run without them."
        )
