"""The scheduler: Scrapy's engine on one side, a frontier on the other."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, Self

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.extensions.feedexport import FeedExporter
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.defer import deferred_from_coro

from scrapy_stormlike._internals.engine import (
    EngineHooks,
    is_closing,
    pipelines_and_extensions,
    skip_start,
)
from scrapy_stormlike._internals.startup import exit_with_failure, explaining_failure
from scrapy_stormlike.downloadermiddlewares.politeness import Politeness
from scrapy_stormlike.errors import ConfigError, StormlikeError
from scrapy_stormlike.frontier.link import StoreLink
from scrapy_stormlike.frontier.worker import Frontier
from scrapy_stormlike.identity import crawl_name, data_folder, status_url
from scrapy_stormlike.runtime import RunInfo, Runtime
from scrapy_stormlike.scheduler import reports
from scrapy_stormlike.scheduler.feeds import FeedGuard
from scrapy_stormlike.scheduler.tracker import Tracker
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.urls import digest

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from twisted.internet.defer import Deferred

logger = logging.getLogger(__name__)

FAILED = "stormlike_error"
"""The reason with which a spider is closed when the crawl cannot go on."""

_FIRST_START_REQUEST_WAIT = 1.0
_WATCH_EVERY = 0.5


class Scheduler(BaseScheduler):
    """Keeps requests in a status store, and hands each out when its host is due."""

    _tracker: Tracker

    def __init__(self, crawler: Crawler) -> None:
        if not is_asyncio_available():
            raise ConfigError(
                "scrapy-stormlike needs Scrapy's default, asyncio reactor. Remove TWISTED_REACTOR "
                "from the settings."
            )
        assert crawler.stats is not None and crawler.spider is not None
        self._crawler, self._stats, settings = crawler, crawler.stats, crawler.settings
        self._runtime = runtime = Runtime.of(crawler)
        runtime.crawl = runtime.crawl or crawl_name(settings, crawler.spider.name, {})
        self._url = status_url(settings)
        self._link = StoreLink(lambda: open_store(self._url, runtime.crawl, settings))
        self.frontier = Frontier(
            settings,
            self._link,
            runtime.shared(Politeness).pacer,
            crawler.stats,
            sinks=runtime.flushers,
            wake=self._wake,
            abort=self._abort,
        )
        self._hooks: EngineHooks | None = None
        self._feeds: FeedGuard | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_open = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        with explaining_failure():
            return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None]:
        return deferred_from_coro(self._open(spider))

    async def _open(self, spider: Spider) -> None:
        crawler, runtime, frontier = self._crawler, self._runtime, self.frontier
        self._tasks.add(asyncio.create_task(self._watch_for_stop()))
        crawler.signals.connect(self._link.close, signals.engine_stopped)
        try:
            with explaining_failure():
                await frontier.open(reports.profile(spider, crawler.settings))
        except StormlikeError:
            # Raised from here, it would be buried under Scrapy's errors about a half-open spider.
            frontier.failed = True
            skip_start(crawler.engine)
            self._abort()
            return
        runtime.store, runtime.frontier = self._link, frontier
        runtime.crawl_store = self._link
        run_id = digest(runtime.crawl, str(frontier.run.started))[:16]
        runtime.run = RunInfo(run_id, "incremental", data_folder() / "runs" / run_id)
        runtime.worker, runtime.seed_hosts = frontier.me.name, frontier.seeds.hosts
        self._is_open = True
        self._tracker = Tracker(crawler, spider, frontier)
        self._hooks = EngineHooks(crawler.engine, self._tracker, self._watch_start, frontier.drain)
        for component in pipelines_and_extensions(crawler):
            if callable(hook := getattr(component, "stormlike_flush", None)):
                runtime.flushers.append(hook)
        if (exporter := crawler.get_extension(FeedExporter)) is not None:
            self._feeds = FeedGuard(crawler, exporter, frontier.fail, self._tracker.item_lost)
            runtime.flushers.append(self._feeds.flush)
        reports.opening(runtime.crawl, self._url, frontier.run, self._stats)

    async def _watch_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        if self._feeds is not None:
            self._feeds.open()
        asyncio.get_running_loop().call_later(_FIRST_START_REQUEST_WAIT, self._unpause)
        try:
            async for output in start:
                yield output
                self._unpause()
                await self.frontier.wait_for_room()
        except Exception:
            self._end_start()
            raise
        # Not in a `finally`: a start that a stop cuts short must keep the run open.
        self._end_start()

    def _end_start(self) -> None:
        dispatcher = self.frontier.dispatcher
        dispatcher.starting = dispatcher.paused = False
        dispatcher.touch_all()
        dispatcher.commit_pulse.poke()
        dispatcher.supply_pulse.poke()

    def _unpause(self) -> None:
        if self.frontier.dispatcher.paused:
            self.frontier.dispatcher.paused = False
            self.frontier.dispatcher.touch_all()

    async def _watch_for_stop(self) -> None:
        """Told to stop, the engine waits for whoever waits for the store."""
        while self._crawler.crawling and not is_closing(self._crawler.engine):
            await asyncio.sleep(_WATCH_EVERY)
        self.frontier.lose_patience()

    def _wake(self) -> None:
        if self._hooks is not None:
            self._hooks.wake()

    def _abort(self) -> None:
        async def close() -> None:
            engine = self._crawler.engine
            assert engine is not None
            while self._crawler.crawling and not engine.running:
                await asyncio.sleep(0.05)
            if not is_closing(engine):
                await engine.close_spider_async(reason=FAILED)

        exit_with_failure()
        self._tasks.add(asyncio.create_task(close()))

    def has_pending_requests(self) -> bool:
        return self.frontier.failed or self.frontier.has_work()

    def enqueue_request(self, request: Request) -> bool:
        if not self._is_open:
            return False
        try:
            is_new = self._tracker.enqueue(request)
        except Exception as error:
            # The engine would only log this, and the request's parent would count as done.
            self._tracker.item_lost("scheduler", error)
            raise
        if is_new:
            self._stats.inc_value("scheduler/enqueued")
        return is_new

    def next_request(self) -> Request | None:
        if self.frontier.failed:
            return None
        request = self._tracker.next_request()
        if request is not None:
            self._stats.inc_value("scheduler/dequeued")
        elif not self.frontier.dispatcher.is_full():
            self._wake_at(self.frontier.dispatcher.turns.next_time())
        return request

    def _wake_at(self, at: float | None) -> None:
        if at is None or (self._timer is not None and self._timer_at <= at):
            return
        if self._timer is not None:
            self._timer.cancel()
        self._timer_at = at
        self._timer = asyncio.get_running_loop().call_later(at - time.monotonic(), self._ring)

    def _ring(self) -> None:
        self._timer = None
        self._wake()

    def __len__(self) -> int:
        """The requests that this worker has buffered."""
        return self.frontier.buffered() if self._is_open else 0

    def __bool__(self) -> bool:
        return True

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close())

    async def _close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._is_open:
            await self.frontier.close()
            until = self.frontier.dispatcher.skipped_until
            reports.skipped(self._runtime.crawl, self.frontier.run, self._stats, until)
