"""What a process holds in memory that one which continues its run needs too."""

from __future__ import annotations

import asyncio
import json
import logging
from collections import Counter
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler

from scrapy_stormlike._internals.items import send_item
from scrapy_stormlike.core.frontier.commits import CommitGroup
from scrapy_stormlike.core.frontier.facade import Frontier
from scrapy_stormlike.core.frontier.records import OF_THE_RUN
from scrapy_stormlike.core.frontier.report import STATS, stats_of_run
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.scheduler.codec import MAX_SIZE
from scrapy_stormlike.scheduler.tagged import Codec, Unreadable, Unstorable
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.urls import digest

logger = logging.getLogger(__name__)

_START_ITEMS = f"{OF_THE_RUN}start-items/"
_NOT_COUNTERS = (
    *("memusage/", "memdebug/", "request_depth_max", "feedexport/", "responses_per", "items_per"),
    *("stormlike/buffer/", "stormlike/seen/hits", "stormlike/undone/", "stormlike/metrics/"),
    *("stormlike/run", "stormlike/not_due", "stormlike/crawl/", "stormlike/health/"),
)


class RunStats:
    """Makes Scrapy's counters count the run, and not just this process."""

    def __init__(self, crawler: Crawler, frontier: Frontier) -> None:
        self._stats, self._frontier = crawler.stats, frontier
        self._runtime = Runtime.of(crawler)
        self._earlier: Counter[str] = Counter()
        # A run that never ends would gather a value for each of its processes.
        if not frontier.run.continuous:
            frontier.before_write.append(lambda group: group.values.update(self.values()))

    def carry_on(self, earlier: Counter[str]) -> None:
        self._earlier = self._runtime.carried_stats = earlier
        for name, count in earlier.items():
            self._stats.inc_value(name, count)

    def values(self) -> dict[str, Any]:
        own = {
            name: count - self._earlier[name]
            for name, count in self._stats.get_stats().items()
            if type(count) is int and isinstance(name, str) and not name.startswith(_NOT_COUNTERS)
        }
        return {STATS + self._frontier.me.name: own}

    def of_all_workers(self, store: Store) -> dict[str, Any]:
        own = self.values()
        if self._frontier.run.continuous:
            return dict(self._stats.get_stats())
        store.put_values(own)
        return {**self._stats.get_stats(), **stats_of_run(store)}


class SpiderState:
    """Stores `spider.state` with each commit, where Scrapy writes it only on closing."""

    def __init__(self, crawler: Crawler, spider: Spider, frontier: Frontier) -> None:
        self._spider: Any = spider
        self._buffering = Runtime.of(crawler).buffering
        self._codec = Codec([type(spider).__module__.partition(".")[0]])
        # An incremental crawl is one long job.
        self._name = f"{OF_THE_RUN}state" if frontier.run.batch else "state"
        self._stored, self._is_storable = "{}", True
        self._to_restore: Any = None
        frontier.before_flush.append(self._save)

    def read(self, store: Store) -> None:
        if data := store.get_value(self._name).data:
            try:
                self._to_restore, self._stored = self._codec.decode(data[0]), ""
            except Unreadable as error:
                logger.warning("The stored spider.state cannot be read: %s", error)

    def restore(self) -> None:
        """Call it again once Scrapy's extension has loaded what it wrote to `JOBDIR`."""
        if self._to_restore is not None:
            self._spider.state = self._to_restore

    def _save(self, group: CommitGroup) -> None:
        # Without `JOBDIR`, a spider may use the name for something else, or not at all.
        if not (
            isinstance(state := getattr(self._spider, "state", None), dict) and self._is_storable
        ):
            return
        try:
            data = self._codec.encode(state)
            if len(text := json.dumps(data)) > MAX_SIZE:
                raise Unstorable(f"more than {MAX_SIZE // 2**20} MB of data")
        except Unstorable as reason:
            # Only Scrapy can keep it, and only on closing. So it is like items that are held back.
            self._is_storable, group.values[self._name] = False, []
            self._buffering.append("spider.state")
            logger.info("spider.state is not stored with each page, as it holds %s.", reason)
            return
        if text != self._stored:
            self._stored, group.values[self._name] = text, [data]


class StartItems:
    """Exports each item of `start()` once a run, although every process yields it."""

    def __init__(self, crawler: Crawler, frontier: Frontier) -> None:
        self._crawler, self._frontier = crawler, frontier
        self._exported: Counter[str] = Counter()
        self._last_group: CommitGroup | None = None
        self._groups = 0
        self.under_way: set[asyncio.Task[None]] = set()

    def read(self, store: Store) -> None:
        self._exported.clear()
        for name, value in store.list_values(_START_ITEMS).items():
            if name.split("/")[-2] not in self._frontier.run.redone:
                self._exported.update(value.data)

    def take(self, item: Any) -> None:
        mark = digest(ascii(item))[:16]
        if self._exported[mark]:
            self._exported[mark] -= 1
            return
        task = asyncio.create_task(self._export(item, mark))
        self.under_way.add(task)
        task.add_done_callback(self.under_way.discard)

    async def _export(self, item: Any, mark: str) -> None:
        await send_item(self._crawler, item)
        group = self._frontier.next_commit
        if not self._frontier.run.continuous:
            if group is not self._last_group:
                self._last_group, self._groups = group, self._groups + 1
            name = f"{_START_ITEMS}{self._frontier.me.name}/{self._groups}"
            group.values.setdefault(name, []).append(mark)
        asyncio.get_running_loop().call_soon(self._frontier.wake)
