"""Making Scrapy's resolver fit for a long crawl of many hosts."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, Any, cast

from scrapy import signals
from scrapy.exceptions import NotConfigured
from scrapy.resolver import dnscache

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.settings.declare import NEVER
from scrapy_stormlike.settings.fetching import DNS_TTL
from scrapy_stormlike.utils.exhaustion import spare_files

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

_SWEEPS_A_LIFETIME = 10
_MOST_THREADS = 500


class DnsThreads(Component):
    """Each look-up takes a thread, so ten names that hang would hold up all others.

    An add-on cannot suggest `REACTOR_THREADPOOL_MAXSIZE`, which the process has read by then.
    """

    def __init__(self, crawler: Crawler) -> None:
        if crawler.settings.getpriority("REACTOR_THREADPOOL_MAXSIZE"):
            raise NotConfigured
        crawler.signals.connect(self._widen, signals.spider_opened)

    def _widen(self) -> None:
        from twisted.internet import reactor

        pool = cast("Any", reactor).getThreadPool()
        pool.adjustPoolsize(maxthreads=max(pool.max, min(_MOST_THREADS, spare_files() // 3)))


class DnsExpiry(Component):
    """An extension that drops old answers from the cache which Scrapy's resolvers share."""

    def __init__(self, crawler: Crawler) -> None:
        self._ttl = DNS_TTL(crawler.settings)
        if self._ttl == NEVER:
            raise NotConfigured
        self._first_seen: dict[str, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        crawler.signals.connect(self._sweep, signals.spider_opened)
        crawler.signals.connect(self._stop, signals.spider_closed)

    def _sweep(self) -> None:
        now = time.monotonic()
        self._first_seen = {name: self._first_seen.get(name, now) for name in dnscache}
        for name in [name for name, seen in self._first_seen.items() if now - seen >= self._ttl]:
            del dnscache[name], self._first_seen[name]
        pause = max(0.1, self._ttl / _SWEEPS_A_LIFETIME)
        self._timer = asyncio.get_event_loop().call_later(pause, self._sweep)

    def _stop(self) -> None:
        if self._timer:
            self._timer.cancel()
