"""Taking in what is pushed for a scrapy-redis spider, without losing any of it."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from redis import RedisError
from scrapy import Request, signals
from scrapy.exceptions import DontCloseSpider, NotConfigured
from scrapy.utils.misc import arg_to_iter
from scrapy_redis.spiders import RedisMixin

from scrapy_stormlike._internals.engine import is_closing
from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.crawl import LEASE
from scrapy_stormlike.stores.clients.redis_feed import RedisFeed
from scrapy_stormlike.utils.urls import redact

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_stormlike.core.frontier.commits import CommitGroup
    from scrapy_stormlike.core.frontier.facade import Frontier
    from scrapy_stormlike.core.frontier.queues import ScheduledVisit

logger = logging.getLogger(__name__)

_POLL = 0.25
_MOST_HELD = 1000
_REMINDER = 30.0


@dataclass
class _Receipt:
    """What has to happen before an entry may leave Redis."""

    commits: list[CommitGroup]
    unstorable: list[ScheduledVisit]
    """Its requests that live only in memory, and so must be fetched first."""
    failed: bool = False
    """The spider could not read it, so it is kept aside."""

    def is_safe(self, frontier: Frontier) -> bool:
        if any(ours is group for ours in self.commits for group in frontier.unstored()):
            return False
        return not any(visit.handed_back or frontier.is_open(visit) for visit in self.unstorable)


class RedisFeeder(Component):
    """Reads the key of a `RedisSpider` in its place, also while the crawl is busy."""

    _spider: Any
    _feed: RedisFeed
    _frontier: Frontier

    def __init__(self, crawler: Crawler) -> None:
        if not issubclass(crawler.spidercls, RedisMixin):
            raise NotConfigured
        self._crawler, self._stats = crawler, crawler.stats
        self._lease = LEASE(crawler.settings)
        self._held: dict[bytes, _Receipt | None] = {}
        """None marks what came too late to be scheduled."""
        self._waiting: int | None = None
        """How many entries Redis has, if it is known."""
        self._warned_at = -_REMINDER
        self._closed = asyncio.Event()
        crawler.signals.connect(self._open, signals.spider_opened)

    def _open(self, spider: Any) -> None:
        settings = self._crawler.settings
        if (frontier := Runtime.of(self._crawler).frontier) is None:
            return
        if type(spider).next_requests is not RedisMixin.next_requests:
            logger.warning(
                "%s has its own next_requests, so it reads Redis only when the crawl is idle, and "
                "a kill can lose what it has just read. Override make_request_from_data instead.",
                type(spider).__name__,
            )
            return
        self._spider, self._frontier = spider, frontier
        is_set, is_zset = (settings.getbool(f"REDIS_START_URLS_AS_{k}") for k in ("SET", "ZSET"))
        self._feed = RedisFeed(
            spider.server, spider.redis_key, "set" if is_set else "zset" if is_zset else "list"
        )
        # Its idle handler still decides when to close, but no longer reads Redis.
        spider.next_requests = lambda: iter(())
        spider.count_size = lambda key: self._waiting or 0
        self._task = asyncio.create_task(self._run())
        self._crawler.signals.connect(self._idle, signals.spider_idle)
        self._crawler.signals.connect(self._close, signals.spider_closed)

    def _idle(self) -> None:
        if self._waiting != 0:
            raise DontCloseSpider

    async def _run(self) -> None:
        try:
            while not self._closed.is_set():
                if not await self._step():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._closed.wait(), _POLL)
        except Exception as error:
            self._frontier.fail(error)

    def _is_taking(self) -> bool:
        return not (is_closing(self._crawler.engine) or self._frontier.failed)

    async def _step(self) -> bool:
        """Return whether there may be more to take at once."""
        frontier = self._frontier
        room = _MOST_HELD - len(self._held) if self._is_taking() and not frontier.is_full() else 0
        members = await self._exchange(
            min(room, max(1, self._spider.redis_batch_size)), self._lease
        )
        for member in members:
            self._held[member] = self._schedule(member) if self._is_taking() else None
        if members:
            self._spider.spider_idle_start_time = int(time.time())
            frontier.commit_soon()
        return bool(members)

    async def _exchange(self, count: int, lease: float) -> list[bytes]:
        safe = {
            member: receipt
            for member, receipt in self._held.items()
            if receipt and receipt.is_safe(self._frontier)
        }
        failed = [member for member, receipt in safe.items() if receipt.failed]
        done, held = safe.keys() - failed, self._held.keys() - safe.keys()
        try:
            self._waiting, members = await asyncio.to_thread(
                self._feed.exchange, failed=failed, done=done, held=held, count=count, lease=lease
            )
        except RedisError as error:
            self._waiting = None
            self._explain(error)
            return []
        for member in safe:
            del self._held[member]
        return members

    def _explain(self, error: RedisError) -> None:
        key = self._spider.redis_key
        if "WRONGTYPE" in str(error):
            raise ConfigError(
                f"The Redis key {key!r} is of another type than the spider reads. Check "
                "REDIS_START_URLS_AS_SET and REDIS_START_URLS_AS_ZSET."
            )
        if time.monotonic() - self._warned_at > _REMINDER:
            self._warned_at = time.monotonic()
            logger.warning("The Redis key %r cannot be read, and is tried again: %s", key, error)

    def _schedule(self, member: bytes) -> _Receipt:
        frontier, engine = self._frontier, self._crawler.engine
        group = frontier.next_commit
        earlier = len(group.in_memory)
        if (requests := self._requests(member)) is None:
            return _Receipt([], [], failed=True)
        for request in requests:
            engine.crawl(request)
        # A request that was dropped as a duplicate may have its twin in either commit.
        return _Receipt(frontier.unstored(), list(group.in_memory.values())[earlier:])

    def _requests(self, member: bytes) -> list[Request] | None:
        self._stats.inc_value("stormlike/feeder/entries")
        try:
            made = self._spider.make_request_from_data(self._feed.entry(member))
            requests = list(arg_to_iter(made))
            if not all(isinstance(request, Request) for request in requests):
                raise TypeError("make_request_from_data gave something that is no request")
            # An override may skip entries on purpose. scrapy-redis's own skips only bad ones.
            maker = type(self._spider).make_request_from_data
            if not requests and maker is RedisMixin.make_request_from_data:
                raise ValueError("it has no url")
        except Exception as error:
            self._stats.inc_value("stormlike/feeder/skipped")
            self._stats.inc_value("stormlike/skipped/unreadable Redis entry")
            problem = redact(repr(error)[:2000])[:300]
            logger.warning(
                "An entry of %r is skipped, and kept in the list %r: %s",
                self._spider.redis_key,
                self._feed.failed_key,
                problem,
            )
            return None
        return requests

    async def _close(self) -> None:
        """Remove what the last commit stored, and leave the rest to the next worker at once."""
        self._closed.set()
        await self._task
        if self._held:
            await self._exchange(0, lease=0)
