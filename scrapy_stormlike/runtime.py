"""What the components of one crawler share, with or without our scheduler."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from scrapy_stormlike.model import Visit, to_metadata

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler

    from scrapy_stormlike.frontier.link import StoreLink
    from scrapy_stormlike.frontier.worker import Frontier

METADATA_KEY = "stormlike_metadata"

T = TypeVar("T")

current_visit: ContextVar[Visit | None] = ContextVar("current_visit", default=None)
"""The visit on whose behalf code runs: in middlewares, callbacks, pipelines and their signals.
It is None under another scheduler, and for what `start()` yields."""

current_links: ContextVar[Container[str]] = ContextVar("current_links", default=())

_visits: WeakKeyDictionary[Request, Visit] = WeakKeyDictionary()


def known_links() -> Container[str]:
    """URLs for which our scheduler would now drop a plain GET request as a duplicate."""
    return current_links.get()


def visit_of(request: Request) -> Visit:
    """The request's visit. One that our scheduler did not send gets a visit without a row."""
    visit = _visits.get(request)
    if visit is None:
        metadata = to_metadata(request.meta.get(METADATA_KEY) or {})
        visit = _visits[request] = Visit(request.url, metadata)
    return visit


def attach(request: Request, visit: Visit) -> None:
    """Tie the two by identity, since retries, redirects and many spiders copy `meta`."""
    _visits[request] = visit
    request.meta[METADATA_KEY] = visit.metadata


class Runtime:
    """The meeting point of one crawler's components."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._shared: dict[Callable[[Crawler], Any], Any] = {}
        self.store: StoreLink | None = None
        """Set by our scheduler before pipelines open, and usable until `spider_closed` is over."""
        self.frontier: Frontier | None = None
        self.seed_hosts: set[str] = set()
        self.crawl = ""
        self.worker = ""
        self.visit_listeners: list[Callable[[Visit], None]] = []
        """Called when a visit has its status and its items are through the pipelines."""
        self.flushers: list[Callable[[], Any]] = []
        """Awaited, if need be, before visits are stored as done. One that raises holds them back
        and is called again later, except that a `StorageError` stops the crawl."""

    @classmethod
    def of(cls, crawler: Crawler) -> Runtime:
        runtime: Runtime | None = getattr(crawler, "_stormlike", None)
        if runtime is None:
            runtime = crawler._stormlike = cls(crawler)  # type: ignore[attr-defined]
        return runtime

    def shared(self, build: Callable[[Crawler], T]) -> T:
        """This crawler's one result of `build`."""
        if build not in self._shared:
            self._shared[build] = build(self._crawler)
        result: T = self._shared[build]
        return result
