"""Scrapy's own queues and duplicate filter, as the project has chosen them."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.settings import BaseSettings
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.python import global_object_name

from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.errors import ConfigError

_PLAIN_DUPEFILTERS = {
    "scrapy.dupefilters.BaseDupeFilter",
    "scrapy.dupefilters.RFPDupeFilter",
    "scrapy_redis.dupefilter.RFPDupeFilter",
}
_QUEUES = ("SCHEDULER_PRIORITY_QUEUE", "SCHEDULER_MEMORY_QUEUE", "SCHEDULER_DISK_QUEUE")


def _path(settings: BaseSettings, name: str) -> str:
    value = settings[name]
    return value if isinstance(value, str) else global_object_name(value)


def has_own_dupefilter(settings: BaseSettings) -> bool:
    return _path(settings, "DUPEFILTER_CLASS") not in _PLAIN_DUPEFILTERS


def refuse_own_components(settings: BaseSettings, why: str) -> None:
    """Across runs only the store can tell what is due, and in which order."""
    own = [name for name in _QUEUES if not _path(settings, name).startswith("scrapy.")]
    own += ["DUPEFILTER_CLASS"] if has_own_dupefilter(settings) else []
    if own:
        raise ConfigError(
            f"{own[-1]} = {_path(settings, own[-1])!r} would not be used, since this crawl is "
            f'incremental ({why}). Remove that setting, or set STORMLIKE_MODE = "batch". To say '
            "which requests are the same, use REQUEST_FINGERPRINTER_CLASS."
        )


def own_dupefilter(crawler: Crawler) -> BaseDupeFilter:
    # What it kept in JOBDIR would hide the links of pages that are done again.
    crawler = copy.copy(crawler)
    crawler.settings = settings = copy.copy(crawler.settings)
    settings.attributes = {k: v for k, v in settings.attributes.items() if k != "JOBDIR"}
    built: BaseDupeFilter = build_from_crawler(load_object(settings["DUPEFILTER_CLASS"]), crawler)
    return built


def _queue_class(settings: BaseSettings) -> Any:
    """With `JOBDIR`, Scrapy's order is that of its disk queue."""
    disk_queue = _path(settings, "SCHEDULER_DISK_QUEUE")
    if settings["JOBDIR"] and disk_queue.startswith("scrapy."):
        order = "Fifo" if "Fifo" in disk_queue else "Lifo"
        return load_object(f"scrapy.squeues.{order}MemoryQueue")
    return load_object(settings["SCHEDULER_MEMORY_QUEUE"])


def is_lifo(settings: BaseSettings) -> bool:
    return any("Lifo" in cls.__name__ for cls in _queue_class(settings).__mro__)


class SoloQueue:
    """Hands out visits in Scrapy's order, but passes over hosts that keep enough waiting."""

    def __init__(self, crawler: Crawler, sated: Callable[[], set[str]]) -> None:
        settings = crawler.settings
        start_queue = settings["SCHEDULER_START_MEMORY_QUEUE"]
        self._queue: Any = build_from_crawler(
            load_object(settings["SCHEDULER_PRIORITY_QUEUE"]),
            crawler,
            downstream_queue_cls=_queue_class(settings),
            key="",
            start_queue_cls=start_queue and load_object(start_queue),
        )
        self._sated = sated
        self._visits: dict[Request, ScheduledVisit] = {}
        self._sizes: Counter[str] = Counter()
        self._passed_over: defaultdict[str, deque[ScheduledVisit]] = defaultdict(deque)
        self._logins: deque[ScheduledVisit] = deque()

    def __len__(self) -> int:
        return len(self._visits)

    def push(self, visit: ScheduledVisit) -> None:
        if visit.per_process:
            self._logins.append(visit)
            return
        if visit.request in self._visits:
            visit.request = visit.request.copy()
        self._queue.push(visit.request)
        self._visits[visit.request] = visit
        self._sizes[visit.row.host] += 1

    def take_all(self) -> list[ScheduledVisit]:
        """Nothing may be popped after this."""
        passed_over = [visit for visits in self._passed_over.values() for visit in visits]
        visits = [*self._logins, *passed_over, *self._visits.values()]
        self._logins, self._passed_over, self._visits = deque(), defaultdict(deque), {}
        self._queue = None
        return visits

    def pop(self, *, logins_only: bool) -> ScheduledVisit | None:
        if self._logins or logins_only:
            return self._logins.popleft() if self._logins else None
        full = self._sated()
        for host in self._passed_over.keys() - full:
            visit = self._passed_over[host].popleft()
            if not self._passed_over[host]:
                del self._passed_over[host]
            return visit
        while len(self._visits) > sum(self._sizes[host] for host in full & self._sizes.keys()):
            if (request := self._queue.pop()) is None:
                break
            visit = self._visits.pop(request)
            self._sizes[host := visit.row.host] -= 1
            if not self._sizes[host]:
                del self._sizes[host]
            if host not in full:
                return visit
            self._passed_over[host].append(visit)
        return None
