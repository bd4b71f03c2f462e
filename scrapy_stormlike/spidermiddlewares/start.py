"""What a start means for the URLs that earlier starts stored."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from scrapy import Spider, signals

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.frontier.refetch import feeds_begun, refetch
from scrapy_stormlike.core.frontier.start_scope import Sites, StartScope
from scrapy_stormlike.core.frontier.sweep import sweep
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import StormlikeError, Unavailable
from scrapy_stormlike.model import ReadyMade, Status
from scrapy_stormlike.pipelines.index_writer import IndexWriter
from scrapy_stormlike.scheduler.overwriting import whole_feeds
from scrapy_stormlike.settings.crawl import SCOPE
from scrapy_stormlike.settings.indexing import INDEX_URL
from scrapy_stormlike.settings.politeness import QUEUE_MODE
from scrapy_stormlike.sinks.indexers.receipts import owed
from scrapy_stormlike.utils.urls import digest
from scrapy_stormlike.utils.wording import counted

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_stormlike.core.frontier.connection import StoreConnection
    from scrapy_stormlike.core.frontier.facade import Frontier

logger = logging.getLogger(__name__)

_SAMPLE = 200


class StartMiddleware(Component):
    """Keeps a start to its seeds' scope, and refetches all that for `-O` or a new index."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._runtime = crawler, Runtime.of(crawler)
        self._scope: StartScope | None = None
        crawler.signals.connect(self._open, signals.spider_opened)

    async def _open(self, spider: Spider) -> None:
        if (frontier := self._runtime.frontier) is None:
            return
        if not isinstance(spider, ReadyMade):
            # Before `start()`, or what that yields would be dropped as not due.
            await self._prepare(frontier)
        elif (spider.seeds or spider.start_urls) and SCOPE(self._crawler.settings) != "any":
            frontier.selection.scope = self._scope = self._scope_of(spider, frontier)
            frontier.reconsider()

    def _scope_of(self, spider: ReadyMade, frontier: Frontier) -> StartScope:
        settings, earlier = self._crawler.settings, Sites()
        if vars(spider).get("seeds"):
            # A spider whose class has the seeds has no bare start, so it takes injected URLs too.
            earlier.update(set(frontier.seeds.hosts))
        allowed = getattr(spider, "allowed_domains", None) or ()
        return StartScope(
            frontier.seeds.named,
            (earlier, frontier.seeds.named_by_any),
            by_domain=SCOPE(settings) != "host",
            queues_are_hosts=QUEUE_MODE(settings) == "host",
            allowed_domains=() if SCOPE(settings) else tuple(f".{d.lower()}" for d in allowed if d),
        )

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for output in start:
            yield output
        frontier = self._runtime.frontier
        if frontier is not None and isinstance(self._crawler.spider, ReadyMade):
            # Only now are all the seeds known.
            await self._prepare(frontier)

    async def _prepare(self, frontier: Frontier) -> None:
        conn, scope = self._runtime.store, self._scope
        assert conn is not None
        if scope is not None:
            scope.is_complete = True
        try:
            await self._refetch(frontier, conn)
            if scope is not None:
                frontier.reconsider()
            if scope:
                await self._report_backlog(scope, conn)
        except StormlikeError as error:
            frontier.fail(error)

    async def _refetch(self, frontier: Frontier, conn: StoreConnection) -> None:
        if self._runtime.run is None or self._runtime.run.mode == "batch":
            return
        spider = self._crawler.spider
        assert spider is not None
        schedule, selection = frontier.schedule, frontier.selection
        began = since = frontier.me.started
        feeds = [digest(uri) for uri in whole_feeds(self._crawler.settings, spider)]
        if feeds:
            since = await conn.call(lambda store: feeds_begun(store, schedule.run, feeds, began))
        why = "an overwritten feed holds every page. For only what is due, use -o"
        if await self._index_is_new(frontier, conn):
            since, why = began, "the index lacks their documents"
        elif not feeds:
            return
        if count := await refetch(conn, since, schedule.cutoff(), selection.takes):
            logger.info("Fetching %s early, since %s.", counted(count, "URL"), why)
            self._crawler.stats.set_value("stormlike/not_due", 0)
            frontier.reconsider()

    async def _index_is_new(self, frontier: Frontier, conn: StoreConnection) -> bool:
        """Whether it has nothing of a sample of the pages that earlier starts fetched."""
        if not INDEX_URL(self._crawler.settings):
            return False
        rows = await conn.call(lambda s: list(islice(s.scan(status=Status.FETCHED), _SAMPLE)))
        refs = {
            ref
            for row in filter(frontier.selection.takes, rows)
            if row.private.get("at", 0) < frontier.me.started
            for ref in islice(owed(row), 1)
        }
        writer = self._runtime.shared(IndexWriter)
        try:
            return bool(refs) and writer.indexer.readable and not await writer.marks(refs)
        except Unavailable:
            return False

    async def _report_backlog(self, scope: StartScope, conn: StoreConnection) -> None:
        left = await sweep(
            conn, lambda _, rows: sum(not scope.takes(row) for row in rows), Status.DISCOVERED
        )
        if left:
            self._crawler.stats.set_value("stormlike/skipped/queued for other seeds", left)
            logger.warning(
                "This start leaves %s of other seeds in the queue. A start with those seeds, or "
                "with none, goes on with them.",
                counted(left, "URL"),
            )
