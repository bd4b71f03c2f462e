"""Turning the requests that a spider yields into rows."""

from __future__ import annotations

import asyncio
import logging
import uuid

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import load_object

from scrapy_stormlike.core.frontier.facade import Frontier
from scrapy_stormlike.core.frontier.orphans import stamp
from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.frontier.seeding import quick_queue_namer
from scrapy_stormlike.core.policy.metadata import given_through_redirect
from scrapy_stormlike.core.runtime import METADATA_KEY, Runtime
from scrapy_stormlike.fetching.politeness import Politeness
from scrapy_stormlike.fetching.slots import chosen_slot
from scrapy_stormlike.model import Metadata, UrlRecord, UrlState, to_metadata
from scrapy_stormlike.scheduler.codec import RequestCodec
from scrapy_stormlike.scheduler.families import Child, mutable_objects, sort_out
from scrapy_stormlike.scheduler.keys import RequestKeys
from scrapy_stormlike.scheduler.modes import is_fed_from_redis
from scrapy_stormlike.scheduler.queueing import SoloQueue, has_own_dupefilter, own_dupefilter
from scrapy_stormlike.scheduler.tagged import Unstorable
from scrapy_stormlike.utils.urls import host_of

logger = logging.getLogger(__name__)

PER_PROCESS_KEY = "stormlike_per_process"

_REPEATABLE = frozenset({"GET", "HEAD"})
_MOST_LOOSE_CHILDREN = 5000
_LOOSE_CHILDREN_WAIT = 0.2


class Enqueuer:
    def __init__(
        self, crawler: Crawler, spider: Spider, frontier: Frontier, codec: RequestCodec
    ) -> None:
        settings = crawler.settings
        self._spider = spider
        self._stats, self._frontier, self._codec = crawler.stats, frontier, codec
        self._queue_of = quick_queue_namer(crawler.settings)
        self.keys = RequestKeys(crawler)
        self._has_own_filter = has_own_dupefilter(settings)
        self.dupefilter = (
            own_dupefilter(crawler)
            if self._has_own_filter
            else RFPDupeFilter(debug=settings.getbool("DUPEFILTER_DEBUG"))
        )
        """Ours is only there to log what the store's keys show to be a duplicate."""
        self._filters = (
            load_object(settings["DUPEFILTER_CLASS"]) is not BaseDupeFilter
            and not self._has_own_filter
        )
        self._solo_keys: set[str] = set()
        sated = Runtime.of(crawler).shared(Politeness).sated_queues
        self._solo_queue: SoloQueue | None = None
        if frontier.solo is not None:
            frontier.solo.queue = self._solo_queue = SoloQueue(crawler, sated)
            frontier.solo.take_queued = self.take_queued
        self._children: dict[ScheduledVisit, list[Child]] = {}
        self._loose_parent: ScheduledVisit | None = None
        """Stands in for the parent of requests that no page has yielded."""
        self._loose_timer: asyncio.TimerHandle | None = None
        self._is_fed = is_fed_from_redis(spider)
        self._warned = False

    async def renew_dupefilter(self) -> None:
        """Let all requests get by again, for the store to tell which it still has."""
        if self._has_own_filter:
            self.dupefilter = own_dupefilter(self._spider.crawler)
            await ensure_awaitable(self.dupefilter.open())

    def __contains__(self, url: object) -> bool:
        """Whether a plain GET request for `url` would be dropped as a duplicate."""
        return self._filters and str(url).partition("#")[0] in self._frontier.seen

    def _is_filtered(self, request: Request) -> bool:
        """Whether the request is one that its key can show to be a duplicate."""
        return self._filters and not request.dont_filter

    def _own_filter_drops(self, request: Request) -> bool:
        is_asked = self._has_own_filter and not request.dont_filter
        return is_asked and self.dupefilter.request_seen(request) and not self._drop(request)

    def _drop(self, request: Request) -> bool:
        self.dupefilter.log(request, self._spider)
        return False

    def may_replace(self, earlier: Request, request: Request) -> bool:
        """Whether a middleware's new request for the same URL gets by, as it would in Scrapy."""
        if self._is_filtered(request) and self._is_filtered(earlier):
            return self.keys.fingerprint(request) != self.keys.fingerprint(earlier) or self._drop(
                request
            )
        return not self._own_filter_drops(request)

    def add(
        self, request: Request, parent: ScheduledVisit | None, *, redirected: bool = False
    ) -> bool:
        """Return False for a duplicate. One that only the store knows of is dropped later."""
        seen = self._frontier.seen
        meta = request.meta
        follows_login = parent is not None and parent.per_process
        if meta.pop(PER_PROCESS_KEY, False) or (
            follows_login and (redirected or request.method not in _REPEATABLE)
        ):
            self.add_per_process(request, parent, False)
            return True
        is_start = parent is None and bool(meta.get("is_start_request"))
        private: UrlState = {"seed": True} if is_start else {}
        # A redirect that returns to where it came from has mostly fetched a cookie.
        returns = redirected and request.url in meta.get("redirect_urls", ())
        if not returns and self._own_filter_drops(request):
            return False
        if not self._is_filtered(request):
            key, private["turn"] = self.keys.unique(
                request, parent, self._frontier.run.number, is_start
            )
            private["once"] = True
        else:
            by_url = self.keys.is_plain(request) and not meta.get("verbatim_url")
            mark = request.url.partition("#")[0] if by_url else self.keys.fingerprint(request)
            if mark in seen and not returns:
                return self._drop(request)
            seen.add(mark)
            key = self.keys.fingerprint(request)
            if self._frontier.solo is not None:
                if key in self._solo_keys and not returns:
                    return self._drop(request)
                self._solo_keys.add(key)
            if request.method not in _REPEATABLE:
                private |= {"once": True, "turn": str(self._frontier.run.number)}
        if is_start and self._frontier.schedule.continuous and request.method in _REPEATABLE:
            private.pop("once", None)  # No later run will come to yield it.
        run = self._frontier.run
        if not (run.batch or run.continuous):
            private["yielded"] = stamp(parent.row if parent else None, run.number)
        if returns:
            private["via"] = meta["redirect_urls"]
        row = self._row(request, key, private, parent, redirected)
        return self._discover(request, row, parent, force=returns)

    @staticmethod
    def _given_metadata(
        request: Request, parent: ScheduledVisit | None, redirected: bool
    ) -> Metadata:
        given = request.meta.get(METADATA_KEY)
        if parent is None or given is not parent.metadata:
            return to_metadata(given or {})
        # The parent's came along with a copy of its meta.
        return given_through_redirect(parent, request.url) if redirected else {}

    def _row(
        self,
        request: Request,
        key: str,
        private: UrlState,
        parent: ScheduledVisit | None,
        redirected: bool,
    ) -> UrlRecord:
        transitions = self._frontier.transitions
        if given := self._given_metadata(request, parent, redirected):
            private["given"] = sorted(given)
        inherited = {}
        if parent is not None:
            rules = transitions.metadata
            inherited = rules.inherited(parent.url, parent.metadata, deeper=not redirected)
        queue = chosen_slot(request) or self._queue_of(request.url)
        row = UrlRecord(key, queue, request.url, metadata=inherited, private=private)
        return transitions.discovered(row, given, self._frontier.schedule, request.priority)

    def _discover(
        self, request: Request, row: UrlRecord, parent: ScheduledVisit | None, *, force: bool
    ) -> bool:
        if "seed" in row.private:
            self._frontier.seeds.expect(row.url)
        try:
            row.request = self._codec.encode(request)
        except Unstorable as reason:
            self._note_unstorable(request, reason)
        # A feeder's entries share nothing, and it must see each in a commit at once.
        objects = {} if self._is_fed and parent is None else mutable_objects(request)
        if row.request is not None and not objects and self._frontier.solo is None:
            self._frontier.discover(row, force=force)
            return True
        visit = ScheduledVisit.for_row(row)
        visit.request, visit.priority = request, request.priority
        if objects and parent is None:
            parent = self._stand_in_parent()
        if objects or row.request is None:
            visit.in_memory, visit.in_family, visit.parent = True, bool(objects), parent
        if self._frontier.solo is not None:
            self._frontier.solo.push(visit)
        child = Child(visit, objects, force, is_queued=visit.solo)
        if objects and parent is not None:
            self._children.setdefault(parent, []).append(child)
            return True
        return self._store(child)

    def take_queued(self) -> list[ScheduledVisit]:
        """Empty the solo worker's queue."""
        self.sort_loose_children()
        self._solo_keys.clear()
        return [] if self._solo_queue is None else self._solo_queue.take_all()

    def _store(self, child: Child) -> bool:
        visit, row, force = child.visit, child.visit.row, child.force
        if visit.in_memory:
            row.request, row.due = None, None
            row.private["local"] = visit.private["local"] = True
            row.private["worker"] = self._frontier.me.name
            if not child.is_queued:
                return self._frontier.discover_in_memory(visit, force=force)
        self._frontier.discover(row, force=force)
        return True

    def sort_children(self, parent: ScheduledVisit) -> None:
        """Store what a page has yielded, now that it is known which requests share an object."""
        for child, shares in sort_out(self._children.pop(parent, []), self._spider):
            visit = child.visit
            visit.in_family = shares or parent.in_family
            # Once other workers have come, one of them would take the row of what is queued here.
            is_taken = child.is_queued and self._frontier.solo is None
            visit.in_memory = visit.in_family or visit.row.request is None or is_taken
            if visit.in_family:
                self._stats.inc_value("stormlike/requests/sharing")
            if not visit.in_memory:
                is_settled = visit.finished and not visit.children
                parent.children -= child.is_queued and not is_settled
                visit.parent = None
            self._store(child)

    def _stand_in_parent(self) -> ScheduledVisit:
        """Requests that come close together, as from `start()`, count as siblings."""
        if len(self._children.get(self._loose_parent, ())) >= _MOST_LOOSE_CHILDREN:  # type: ignore[arg-type]
            self.sort_loose_children()
        if self._loose_parent is None:
            self._loose_parent = ScheduledVisit.for_row(UrlRecord(uuid.uuid4().hex, "", ""))
            self._loose_parent.per_process = True
            self._frontier.keep_open(1)
        if self._loose_timer is not None:
            self._loose_timer.cancel()
        # A solo worker sends them meanwhile, and so can wait for the end of `start()`.
        if not (self._frontier.solo and self._frontier.starting):
            loop = asyncio.get_running_loop()
            self._loose_timer = loop.call_later(_LOOSE_CHILDREN_WAIT, self.sort_loose_children)
        return self._loose_parent

    def sort_loose_children(self) -> None:
        if (parent := self._loose_parent) is not None:
            self._loose_parent = None
            self.sort_children(parent)
            parent.finished = True
            self._frontier.keep_open(-1)
            self._frontier.settle(parent)

    def add_per_process(self, request: Request, parent: ScheduledVisit | None, mute: bool) -> None:
        row = self._row(request, uuid.uuid4().hex, {"seed": True}, parent, redirected=False)
        row.host = row.host or host_of(request.url)
        self._frontier.seeds.expect(row.url)
        visit = ScheduledVisit.for_row(row)
        visit.request, visit.in_memory, visit.per_process = request, True, True
        visit.parent, visit.mute = parent, mute
        if self._frontier.solo is not None:
            self._frontier.solo.push(visit)
            return
        if parent is not None:
            parent.children += 1
        self._frontier.enqueue(visit)

    def _note_unstorable(self, request: Request, reason: Unstorable) -> None:
        self._stats.inc_value("stormlike/requests/unstorable")
        if not self._warned:
            self._warned = True
            logger.log(
                logging.DEBUG if self._frontier.solo else logging.WARNING,
                "%s cannot be stored, as it holds %s. Such requests run in this process, and after "
                "a crash the pages that led to them are fetched again. More are only counted, as "
                "stormlike/requests/unstorable.",
                request,
                reason,
            )
