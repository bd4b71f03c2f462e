"""Giving a new process the attributes that callbacks have set on another's spider.

The values may be anything, so they are not stored. The way to the page that set them is, and a
process goes that way again from its start requests before it takes a stored request.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from scrapy import Request, Spider, signals

from scrapy_stormlike._internals.engine import listens
from scrapy_stormlike.core.frontier.connection import StoreConnection
from scrapy_stormlike.core.frontier.facade import Frontier
from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.frontier.records import OF_THE_RUN
from scrapy_stormlike.core.policy.metadata import depth_of
from scrapy_stormlike.model import Status
from scrapy_stormlike.stores.base import Store

_LATEST = f"{OF_THE_RUN}setter"
_SETTERS = f"{OF_THE_RUN}setters/"
_CONTAINERS = (dict, list, set)
_NOT_WATCHED = {"state", "crawler", "settings", "custom_settings"}
_SMALL = 20
_MOST_WAYS = 1000
_PATIENCE_WITH_START = 10.0


def _outline(value: Any) -> tuple[int, ...]:
    """Changes when the value is replaced, and mostly when it is changed in place."""
    if not isinstance(value, _CONTAINERS):
        return (id(value),)
    is_small = isinstance(value, dict) and len(value) <= _SMALL
    return id(value), len(value), *(map(id, value.values()) if is_small else ())  # type: ignore[union-attr]


def _without_query(url: str) -> str:
    return url.partition("?")[0]


class SpiderAttributes:
    def __init__(
        self,
        spider: Spider,
        frontier: Frontier,
        conn: StoreConnection,
        buffering: list[str],
        send: Callable[[Request, ScheduledVisit | None, bool], None],
    ) -> None:
        """`send` queues a request of this process alone, with its parent and whether it is mute."""
        self._spider, self._frontier, self._conn = spider, frontier, conn
        self._buffering, self._send = buffering, send
        self._inherited = {
            name: value
            for cls in reversed(type(spider).__mro__[:-1])
            for name, value in vars(cls).items()
            if isinstance(value, _CONTAINERS) and not name.startswith("__")
        }
        self._before: dict[str, tuple[int, ...]] | None = None
        self._changed: set[str] = set()
        self._known: set[str] = set()
        self._latest: str | None = None
        self._starts: list[Request] = []
        self.started = asyncio.Event()
        self._steps: Counter[str] = Counter()
        self._rough_steps: Counter[str] = Counter()
        self._unfinished: set[str] = set()
        frontier.before_use.append(self._catch_up)

    def _outlines(self) -> dict[str, tuple[int, ...]]:
        values = self._inherited | vars(self._spider)
        return {name: _outline(value) for name, value in values.items() if name not in _NOT_WATCHED}

    def note_start_request(self, request: Request) -> None:
        if self._before is None:
            self._before = self._outlines()
        if len(self._starts) < _MOST_WAYS:
            self._starts.append(request.copy())
        else:
            self.started.set()

    def look(self, suspects: Iterable[ScheduledVisit], values: dict[str, Any]) -> None:
        """Add to `values` the ways to the pages being scraped, if one has set an attribute."""
        before, self._before = self._before, self._outlines()
        if before is None or before == self._before:
            return
        names = {name for name, outline in self._before.items() if before.get(name) != outline}
        is_new, self._changed = not names <= self._changed, self._changed | names
        gathers = any(len(self._before[name]) > 1 for name in names)
        if gathers and not self._frontier.run.continuous and self._acts_at_the_end:
            self._hold(type(self._spider).__name__)
        for visit in suspects:
            # Start pages may each add their own entry. Later changes elsewhere are mostly counts.
            is_wanted = is_new or (gathers and not depth_of(visit.metadata))
            if is_wanted and not visit.per_process and len(self._known) < _MOST_WAYS:
                self._known.add(key := visit.row.key)
                values[_SETTERS + key] = [*visit.metadata.get("url.path", ()), visit.url]
                values[_LATEST] = key

    @cached_property
    def _acts_at_the_end(self) -> bool:
        """Whether it may be gathering values for then."""
        # In other runs, a spider that waits for a feeder is idle all the time.
        idle = [signals.spider_idle] if self._frontier.run.batch else []
        spider = self._spider
        is_connected = listens(spider.crawler, spider, signals.spider_closed, *idle)
        return is_connected or hasattr(spider, "closed")

    def _hold(self, name: str) -> None:
        if name not in self._buffering:
            self._buffering.append(name)

    def _read(self, store: Store) -> tuple[dict[str, list[str]], set[str]]:
        latest = store.get_value(_LATEST).data
        if latest is None or latest == self._latest:
            return {}, set()
        ways = {
            name.removeprefix(_SETTERS): v.data for name, v in store.list_values(_SETTERS).items()
        }
        ways = {key: way for key, way in ways.items() if key not in self._known}
        done = {key for key, row in store.get(ways).items() if row.status is not Status.DISCOVERED}
        self._latest = latest
        return ways, {way[-1] for key, way in ways.items() if key not in done}

    async def _catch_up(self) -> None:
        ways, unfinished = await self._conn.call(self._read)
        if not ways:
            return
        self._known.update(ways)
        self._unfinished |= unfinished
        steps: Counter[str] = Counter()
        for way in ways.values():
            steps |= Counter(way)
        self._steps += steps
        self._rough_steps += Counter(map(_without_query, steps.elements()))
        with suppress(TimeoutError):
            await asyncio.wait_for(self.started.wait(), _PATIENCE_WITH_START)
        on_the_way = [request for request in self._starts if self._takes_step(request.url)]
        for request in on_the_way or self._starts:
            self._send(request.copy(), None, request.url not in self._unfinished)

    def _takes_step(self, url: str) -> bool:
        """A query may hold a token that differs each time."""
        rough = _without_query(url)
        if self._steps[url] <= 0 and (self._rough_steps[rough] <= 0 or rough == url):
            return False
        self._steps -= Counter([url])
        self._rough_steps -= Counter([rough])
        return True

    def follow(self, request: Request, parent: ScheduledVisit, *, redirected: bool) -> bool:
        """Take a request that a page yields on its second visit. The others are stored already."""
        is_on_the_way = self._takes_step(request.url) or redirected
        if is_on_the_way:
            self._send(request, parent, request.url not in self._unfinished)
        return is_on_the_way
