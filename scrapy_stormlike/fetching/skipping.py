"""Sets aside `StormSpider`'s URLs of shapes that are not worth a fetch, and keeps the evidence."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from scrapy import signals

from scrapy_stormlike.core.frontier.commits import CommitGroup
from scrapy_stormlike.core.frontier.queues import HostQueue, ScheduledVisit
from scrapy_stormlike.core.frontier.skips import EVIDENCE, MEMORY, note_choices, restore, restored
from scrapy_stormlike.core.policy.guesses import GUESSED
from scrapy_stormlike.core.policy.junk import USEFUL, Fetch, Finding, Learner, Variety, extended
from scrapy_stormlike.core.policy.novelty import Memory, Reading
from scrapy_stormlike.core.policy.shapes import CAUSES, JUNK, TRAPS, VIEWS, Kind, trap_kind
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.model import SOFT_404, Outlink, Status, UrlRecord, UrlState, Visit, flag
from scrapy_stormlike.settings.scope import NEVER_SKIP, SKIP
from scrapy_stormlike.urlfilters import ExtensionFilter, TrackingFilter
from scrapy_stormlike.urlfilters.scope import Globs
from scrapy_stormlike.urlfilters.shared import url_filters
from scrapy_stormlike.utils.urls import digest
from scrapy_stormlike.utils.urls.sessions import (
    carried_ids,
    has_telling_name,
    session_ids,
    without_ids,
)

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

_LEARNT = {"junk": TRAPS | JUNK, "traps": TRAPS, "nothing": set()}
_REMEMBERED = 1_500_000
"""Words and phrases, of all the hosts that this worker holds."""
_REMEMBERED_OF_A_HOST = 60_000
_IDLE_HOSTS = 50
_CARRIED_BY_A_SESSION = 4
_BARE = "stormlike.bare"
"""In the metadata of a link whose id was taken out. It is "guessed" if that may be wrong."""


@dataclass
class _Host:
    learner: Learner
    epoch: int


@dataclass
class _Verdict:
    kind: Kind | None = None
    trail: list[list[str]] = field(default_factory=list)


class Skipper:
    """Use through `Runtime.shared`. Only a host's holder learns of it, and the next reads on."""

    def __init__(self, crawler: Crawler) -> None:
        runtime, settings = Runtime.of(crawler), crawler.settings
        assert runtime.frontier is not None and runtime.store is not None
        self._frontier, self._conn, self._stats = runtime.frontier, runtime.store, crawler.stats
        self._learnt = _LEARNT[SKIP(settings)]
        self._drops_views = Kind.VIEW in self._learnt
        self._wanted = Globs(NEVER_SKIP(settings))
        filters = runtime.shared(url_filters).filters
        self._heeds_sessions = any(isinstance(each, TrackingFilter) for each in filters)
        self._suffixes = [f for f in filters if isinstance(f, ExtensionFilter) and f.is_default]
        for each in self._suffixes:
            each.leaves_to_probes = True
        suffixes = sorted(suffix for each in self._suffixes for suffix in each.suffixes)
        self._choices = digest(
            SKIP(settings), str(self._heeds_sessions), *NEVER_SKIP(settings), *suffixes
        )
        self._variety = Variety() if self._learnt else None
        self._hosts: dict[str, _Host] = {}
        self._changed: dict[str, Learner] = {}
        self._undone: dict[str, set[str]] = {}
        self._verdicts: dict[Visit, _Verdict] = {}
        self._frontier.admission.insert(0, self._refusal)
        self._frontier.before_read.append(self._load)
        self._frontier.before_flush.append(self._save)
        self._frontier.reconsider()
        runtime.flushers.append(self._undo)
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._closed, signals.spider_closed)

    # Links

    def without_sessions(self, links: list[Outlink], source: ScheduledVisit) -> list[Outlink]:
        """Takes out the ids that are surely a session's. Where one may be, tries both ways."""
        if not self._heeds_sessions or not any(session_ids(link.url) for link in links):
            return links
        carried, own = carried_ids(link.url for link in links), session_ids(source.url)
        host = self._hosts.get(source.row.host)
        if host is not None and source.page and "suspect" not in source.private:
            host.learner.judge(Fetch(source.url, Kind.SESSION, _reading(source, Kind.SESSION)))
        is_copy = "view_of" in source.private and source.private.get("suspect") == Kind.SESSION
        result = []
        for link in links:
            ids = [part for part in session_ids(link.url) if part in carried]
            new = [part for part in ids if part not in own]
            pages = max((carried[part] for part in new if has_telling_name(part)), default=0)
            is_sure = ids and (
                is_copy
                or pages >= _CARRIED_BY_A_SESSION
                or (carried[ids[0]] > 1 and without_ids(link.url) == source.url)
                or (host is not None and host.learner.has_session_id(link.url))
            )
            if is_sure:
                self._stats.inc_value("stormlike/skipped/session id taken out of a link")
                link = Outlink(without_ids(link.url, ids), link.metadata | {_BARE: []})
            elif pages > 1:
                result.append(
                    Outlink(without_ids(link.url, ids), link.metadata | {_BARE: [GUESSED]})
                )
            result.append(link)
        return result

    def state_of(self, link: Outlink, source: ScheduledVisit) -> UrlState:
        """What a new row needs to have of its link, to be judged when its turn comes."""
        state = UrlState()
        if link.metadata.get(_BARE):
            state["guess"] = True
        if _BARE in link.metadata or (self._heeds_sessions and session_ids(link.url)):
            state["suspect"] = Kind.SESSION
        elif self._learnt and (kind := trap_kind(link.url, source.url)):
            state["suspect"] = kind
        if (verdict := self._verdicts.get(source)) and verdict.trail:
            state["trail"] = verdict.trail
        return state

    def priority(self, row: UrlRecord) -> int:
        if self._variety is None:
            return 0
        host = self._hosts.get(row.host)
        return self._variety.priority(row.url, self._kind(row, host.learner) if host else None)

    # Fetching

    def is_probe(self, row: UrlRecord) -> bool:
        """Whether it is fetched only to see if it is a page, although it ends like a file."""
        return (
            row.status is Status.DISCOVERED
            and row.is_link
            and any(each.suspects(row.url) for each in self._suffixes)
            and not ("seed" in row.private or "requisite" in row.private or self._wanted(row.url))
        )

    def _is_exempt(self, row: UrlRecord) -> bool:
        is_asked_for = not row.private.keys().isdisjoint(("seed", "listed", "via", "requisite"))
        is_sitemap = flag(row.metadata, "isSitemap")
        return is_asked_for or is_sitemap or not row.is_link or self._wanted(row.url)

    def _kind(self, row: UrlRecord, learner: Learner) -> Kind | None:
        if self.is_probe(row):
            return Kind.FILE
        suspect = Kind(row.private["suspect"]) if "suspect" in row.private else None
        if suspect is Kind.SESSION:
            return suspect if self._heeds_sessions else None
        if not self._learnt:
            return None
        kind = learner.classify(row.url, suspect)
        return Kind.PAGE if kind in VIEWS and self._is_exempt(row) else kind

    def _refusal(self, row: UrlRecord, queue: HostQueue) -> str | None:
        if (host := self._hosts.get(row.host)) is None:
            return None
        learner, kind = host.learner, self._kind(row, host.learner)
        if kind is Kind.FILE:
            is_free = any(each.may_be_page(row.url) for each in self._suffixes)
        else:
            is_free = kind not in self._learnt and kind is not Kind.SESSION
        if kind is None or is_free or self._is_exempt(row) or "guess" in row.private:
            return None
        # One that was only requeued is no new occasion for a sample.
        ask = learner.rule_for if "rule" in row.private else learner.admit
        if (rule := ask(row.url, kind)) is None:
            return None
        self._changed[row.host], row.private["rule"] = learner, rule
        self._stats.inc_value(f"stormlike/skipped/{CAUSES[kind]}")
        return CAUSES[kind]

    def note_file(self, visit: ScheduledVisit) -> None:
        """A probe has found no page."""
        self._stats.inc_value(f"stormlike/skipped/{CAUSES[Kind.FILE]}")
        if (host := self._hosts.get(visit.row.host)) is not None:
            host.learner.learn(visit.url, Kind.FILE, Finding("a file"))
            self._changed[visit.row.host] = host.learner

    # Learning

    def judge(self, visit: ScheduledVisit) -> None:
        """Compare the page with its host's others, unless that is done. It may become a view."""
        host, private = self._hosts.get(visit.row.host), visit.private
        if host is None or visit in self._verdicts or "requisite_only" in private:
            return
        learner, row = host.learner, visit.row
        is_new = row.status is Status.DISCOVERED or not row.private.get("good")
        if is_new:
            kind = self._kind(row, learner)
        else:
            kind = Kind(private["fruitless"][0]) if "fruitless" in private else None
        if kind is None:
            return
        verdict = self._verdicts[visit] = _Verdict(kind)
        self._changed[row.host], reading = learner, _reading(visit, kind)
        may_drop = self._drops_views or kind is Kind.SESSION
        may_drop &= not ("seed" in private or self._wanted(visit.url))
        if not is_new and (reading is None or self._stands(private, reading, learner)):
            if not may_drop:
                private.pop("view_of", None)
            verdict.trail = extended((), kind, visit.url)
            return
        links = [link.url for link in visit.page.new_outlinks()] if reading else ()
        finding = learner.judge(Fetch(visit.url, kind, reading, links, _fault(visit, kind)))
        private.pop("fruitless", None)
        private.pop("view_of", None)
        if finding.reason and reading:
            private["fruitless"] = [kind, reading.text]
        if finding.original and may_drop:
            private["view_of"] = [finding.reason, finding.original]
        if finding != USEFUL:
            verdict.trail = extended(private.get("trail", ()), kind, visit.url)
        if is_new or finding == USEFUL:
            learner.learn(visit.url, kind, finding, private.get("trail", ()))
        share = max(2000, min(_REMEMBERED_OF_A_HOST, _REMEMBERED // len(self._hosts)))
        learner.memory.trim(share)

    @staticmethod
    def _stands(private: UrlState, reading: Reading, learner: Learner) -> bool:
        """Whether the last visit's verdict does, whatever the crawl has seen or forgotten since."""
        if "view_of" in private and learner.memory.knows("gone", [private["view_of"][1]]):
            return False
        kind, text = private["fruitless"]
        return bool(text == reading.text or (kind == Kind.SESSION and "view_of" in private))

    def conclude(self, visit: ScheduledVisit) -> None:
        """Call it once the visit's links are taken."""
        self._verdicts.pop(visit, None)
        private = visit.private
        if visit.status is not Status.FETCH_ERROR:
            for name in ("suspect", "trail", "rule", "guess"):
                private.pop(name, None)  # type: ignore[misc]
        if "view_of" in private:
            private.pop("validators", None)  # After a 304 it could not take its original's place.
        host = self._hosts.get(visit.row.host)
        if not (host and self._drops_views and visit.row.private.get("good")):
            return
        has_changed = private.get("look") != visit.row.private.get("look")
        reading = _reading(visit, Kind.PAGE) if has_changed else None
        is_gone = visit.status in {Status.ERROR, Status.REDIRECTION}
        if is_gone or (reading and host.learner.memory.is_rewritten(reading)):
            host.learner.memory.forget(visit.url)
            self._changed[visit.row.host] = host.learner

    # Storing

    async def _load(self, queues: Collection[HostQueue]) -> None:
        wanted = {}
        for queue in queues:
            assert queue.lease is not None
            host, epoch = self._hosts.get(queue.name), queue.lease.epoch
            if host is not None and 0 <= epoch - host.epoch <= 1:
                host.epoch = epoch
            elif epoch <= 1 and not self._learnt:
                self._hosts[queue.name] = _Host(Learner(), epoch)
            else:
                wanted[queue.name] = epoch
        if wanted:
            names = [prefix + name for name in wanted for prefix in (EVIDENCE, MEMORY)]
            values = await self._conn.call(lambda store: store.get_values(names))
            saved = {name: value.data for name, value in values.items()}
            for name, epoch in wanted.items():
                memory = Memory(saved.get(MEMORY + name))
                self._hosts[name] = _Host(Learner(saved.get(EVIDENCE + name), memory), epoch)

    def _save(self, group: CommitGroup) -> None:
        for name, learner in self._changed.items():
            group.values[EVIDENCE + name] = learner.dump()
            # It is large, and to lose the newest of it costs only fetches.
            size = len(learner.memory)
            if learner.memory.unsaved > size // (10 if size < _REMEMBERED_OF_A_HOST // 3 else 3):
                group.values[MEMORY + name] = learner.memory.dump()
            if learner.undone:
                self._undone.setdefault(name, set()).update(learner.undone)
                learner.undone = set()
        self._changed = {}
        for visit in group.finished if self._undone else ():
            rule = visit.row.private.get("rule")
            if visit.handed_back and rule in self._undone.get(visit.row.host, ()):
                self._uncount([visit.row])
                visit.row = restored(visit.row, self._frontier.schedule)
                self._frontier.reconsider()
        if len(self._hosts) > 2 * (self._frontier.me.hosts + _IDLE_HOSTS):
            idle = [name for name in self._hosts if name not in self._frontier.hosts]
            for name in idle[:-_IDLE_HOSTS]:
                del self._hosts[name]

    async def _undo(self) -> None:
        """It comes before the evidence is stored, so a kill leaves no URL under a dead rule."""
        for name, rules in list(self._undone.items()):
            work = partial(restore, host=name, rules=rules, schedule=self._frontier.schedule)
            self._uncount(rows := await self._conn.attempt(work))
            self._stats.inc_value("stormlike/shapes/restored", len(rows))
            del self._undone[name]
            self._frontier.reconsider()

    def _uncount(self, rows: list[UrlRecord]) -> None:
        for row in rows:
            if self._stats.get_value(name := f"stormlike/skipped/{row.cause}"):
                self._stats.inc_value(name, -1)

    async def _opened(self) -> None:
        try:
            await self._conn.call(partial(note_choices, choices=self._choices))
        except StormlikeError as error:
            self._frontier.fail(error)
        self._frontier.reconsider()

    async def _closed(self) -> None:
        values: dict[str, Any] = {
            MEMORY + name: host.learner.memory.dump()
            for name, host in self._hosts.items()
            if host.learner.memory.unsaved
        }
        if values and not self._frontier.failed:
            try:
                await self._conn.call(lambda store: store.put_values(values))
            except StormlikeError as error:
                self._frontier.fail(error)


def _reading(visit: Visit, kind: Kind) -> Reading | None:
    page = visit.page
    if visit.status is not Status.FETCHED or page is None or page.refresh or visit.failing_cut:
        return None
    if page.kind not in {"html", "document"}:
        return None
    ids = [part.partition("=")[2] for part in session_ids(visit.url) if kind is Kind.SESSION]
    title = "" if page.is_text_file and not page.text else page.title
    text, particulars = page.plain_text, page._particulars
    if particulars and kind in JUNK:
        text += f" {digest(particulars)[:16]}"  # As one word they are new, even if each is known.
    return Reading.of(visit.url, title, text, page.body, ids)


def _fault(visit: Visit, kind: Kind) -> str:
    """What is known against it without comparing. A failure that may pass is no evidence."""
    if visit.cause == SOFT_404:
        return SOFT_404
    if visit.status is Status.REDIRECTION:
        return "a redirect"
    if visit.http_status in {401, 403, 404, 410}:
        return f"HTTP {visit.http_status}"
    if visit.page is None or visit.status is not Status.FETCHED or kind is Kind.FILE:
        return ""
    if flag(visit.page.metadata, "robots.noIndex"):
        return "noindex"
    return "a feed" if visit.page.kind == "feed" else ""
