"""Turning the requests that a spider yields into rows."""

from __future__ import annotations

import logging
import uuid
from collections import Counter
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.utils.misc import load_object
from scrapy.utils.request import RequestFingerprinter

from scrapy_stormlike.downloadermiddlewares.politeness import chosen_slot
from scrapy_stormlike.frontier.queues import Ticket
from scrapy_stormlike.frontier.seeding import quick_queue_namer
from scrapy_stormlike.frontier.worker import Frontier
from scrapy_stormlike.model import Metadata, Row, to_metadata
from scrapy_stormlike.policy.metadata import given_through_redirect
from scrapy_stormlike.runtime import METADATA_KEY
from scrapy_stormlike.scheduler.codec import RequestCodec
from scrapy_stormlike.scheduler.tagged import Unstorable
from scrapy_stormlike.urls import canonical, digest, host_of

logger = logging.getLogger(__name__)

PER_PROCESS_KEY = "stormlike_per_process"

_REPEATABLE = frozenset({"GET", "HEAD"})
_MOST_STARTS_COUNTED = 100_000


class Intake:
    def __init__(self, crawler: Crawler, frontier: Frontier, codec: RequestCodec) -> None:
        assert crawler.stats is not None
        self._stats, self._frontier, self._codec = crawler.stats, frontier, codec
        self._queue_of = quick_queue_namer(crawler.settings)
        self._fingerprinter: Any = crawler.request_fingerprinter
        self._keys_by_url = type(self._fingerprinter) is RequestFingerprinter
        self._filters = load_object(crawler.settings["DUPEFILTER_CLASS"]) is not BaseDupeFilter
        self._starts: Counter[str] = Counter()
        self._warned = False

    def __contains__(self, url: object) -> bool:
        """Whether a plain GET request for `url` would be dropped as a duplicate."""
        return self._filters and str(url).partition("#")[0] in self._frontier.seen

    def filters(self, request: Request) -> bool:
        return self._filters and not request.dont_filter

    def _is_plain(self, request: Request) -> bool:
        return self._keys_by_url and request.method == "GET" and not request.body

    def fingerprint(self, request: Request) -> str:
        """Tells requests apart as the project's fingerprinter does, at less cost."""
        if not self._keys_by_url:
            return digest("fingerprint", self._fingerprinter.fingerprint(request).hex())
        url = request.url if request.meta.get("verbatim_url") else canonical(request.url)
        if self._is_plain(request):
            return digest(url)
        return digest(request.method, url, request.body.hex())

    def add(self, request: Request, parent: Ticket | None, *, redirected: bool = False) -> bool:
        """Return False for a duplicate. One that only the store knows of is dropped later."""
        seen = self._frontier.seen
        meta = request.meta
        follows_login = parent is not None and parent.per_process
        if meta.pop(PER_PROCESS_KEY, False) or (
            follows_login and (redirected or request.method not in _REPEATABLE)
        ):
            self._add_per_process(request, parent)
            return True
        is_start = parent is None and bool(meta.get("is_start_request"))
        private: dict[str, Any] = {"seed": True} if is_start else {}
        # A redirect that returns to where it came from has mostly fetched a cookie.
        returns = redirected and request.url in meta.get("redirect_urls", ())
        if not self.filters(request):
            key, private["turn"] = self._unique_key(request, parent, is_start)
            private["once"] = True
        else:
            by_url = self._is_plain(request) and not meta.get("verbatim_url")
            mark = request.url.partition("#")[0] if by_url else self.fingerprint(request)
            if mark in seen and not returns:
                self._stats.inc_value("dupefilter/filtered")
                return False
            seen.add(mark)
            key = self.fingerprint(request)
            if request.method not in _REPEATABLE:
                private |= {"once": True, "turn": str(self._frontier.run.number)}
        if (
            is_start
            and self._frontier.dispatcher.schedule.continuous
            and request.method in _REPEATABLE
        ):
            private.pop("once", None)  # No later run will come to yield it.
        if returns:
            private["via"] = meta["redirect_urls"]
        row = self._row(request, key, private, parent, redirected)
        return self._discover(request, row, parent, force=returns)

    def _unique_key(
        self, request: Request, parent: Ticket | None, is_start: bool
    ) -> tuple[str, str]:
        """A key and a turn that are the same when the parent is replayed after a crash."""
        fingerprint, run = self.fingerprint(request), self._frontier.run.number
        if is_start:
            if len(self._starts) >= _MOST_STARTS_COUNTED:
                # Forgetting the counts must not hand out a key twice.
                self._starts = Counter({"": self._starts[""] + 1})
            self._starts[fingerprint] += 1
            count = f"{self._starts['']}.{self._starts[fingerprint]}"
            return digest("start", fingerprint, count), str(run)
        if parent is None:
            return uuid.uuid4().hex, str(run)
        repeats = parent.repeats[fingerprint] = parent.repeats.get(fingerprint, 0) + 1
        key = digest(parent.row.key, fingerprint, str(repeats))
        return key, f"{run}.{parent.row.private.get('visits', 0)}"

    @staticmethod
    def _given_metadata(request: Request, parent: Ticket | None, redirected: bool) -> Metadata:
        given = request.meta.get(METADATA_KEY)
        if parent is None or given is not parent.metadata:
            return to_metadata(given or {})
        # The parent's came along with a copy of its meta.
        return given_through_redirect(parent, request.url) if redirected else {}

    def _row(
        self,
        request: Request,
        key: str,
        private: dict[str, Any],
        parent: Ticket | None,
        redirected: bool,
    ) -> Row:
        transitions = self._frontier.transitions
        if given := self._given_metadata(request, parent, redirected):
            private["given"] = sorted(given)
        inherited = {}
        if parent is not None:
            rules = transitions.metadata
            inherited = rules.inherited(parent.url, parent.metadata, deeper=not redirected)
        queue = chosen_slot(request) or self._queue_of(request.url)
        row = Row(key, queue, request.url, metadata=inherited, private=private)
        return transitions.discovered(
            row, given, self._frontier.dispatcher.schedule, request.priority
        )

    def _discover(self, request: Request, row: Row, parent: Ticket | None, *, force: bool) -> bool:
        dispatcher = self._frontier.dispatcher
        if "seed" in row.private:
            self._frontier.seeds.expect(row.url)
        try:
            row.request = self._codec.encode(request)
        except Unstorable as reason:
            self._note_unstorable(request, reason)
            row.due, row.private["local"] = None, True
            ticket = Ticket.for_row(row)
            ticket.request, ticket.in_memory, ticket.parent = request, True, parent
            ticket.priority = request.priority
            return dispatcher.discover_in_memory(ticket, force=force)
        dispatcher.discover(row, force=force)
        return True

    def _add_per_process(self, request: Request, parent: Ticket | None) -> None:
        row = self._row(request, uuid.uuid4().hex, {"seed": True}, parent, redirected=False)
        row.host = row.host or host_of(request.url)
        self._frontier.seeds.expect(row.url)
        ticket = Ticket.for_row(row)
        ticket.request, ticket.in_memory, ticket.per_process = request, True, True
        ticket.parent = parent
        if parent is not None:
            parent.children += 1
        self._frontier.dispatcher.admit(ticket)

    def _note_unstorable(self, request: Request, reason: Unstorable) -> None:
        self._stats.inc_value("stormlike/requests/unstorable")
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s cannot be stored, as it holds %s. Such requests run in this process, and after "
                "a crash the pages that led to them are fetched again. More are only counted, as "
                "stormlike/requests/unstorable.",
                request,
                reason,
            )
