"""`StormSpider`'s way into the frontier: seeds and links become rows, and never requests."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

from scrapy.crawler import Crawler

from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.frontier.seeding import quick_queue_namer, seed_row
from scrapy_stormlike.core.frontier.seen import SeenWithin
from scrapy_stormlike.core.policy.metadata import depth_of, given_through_redirect
from scrapy_stormlike.core.policy.requisites import is_page
from scrapy_stormlike.core.policy.transitions import TEMPORARY
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.fetching.skipping import Skipper
from scrapy_stormlike.model import Metadata, Outlink, Status, UrlRecord, UrlState
from scrapy_stormlike.parsing import Page
from scrapy_stormlike.scheduler.detours import Detours
from scrapy_stormlike.settings.recrawl import FOLLOW_REDIRECTS
from scrapy_stormlike.urlfilters import DepthFilter, TrackingFilter
from scrapy_stormlike.urlfilters.outlinks import Outlinks
from scrapy_stormlike.urlfilters.shared import url_filters
from scrapy_stormlike.utils.urls import redact, url_key
from scrapy_stormlike.utils.urls.spellings import without_tracking

logger = logging.getLogger(__name__)

_KEPT_THROUGH_REDIRECTS = ("isSitemap", "isFeed", "feed.", "sitemap.")
_MOST_RETURNS = 2
_LONGEST_STORED_URL = 16_000
_MOST_LOST_SEEDS_SHOWN = 10


class LinkFollower:
    def __init__(self, crawler: Crawler) -> None:
        runtime, settings = Runtime.of(crawler), crawler.settings
        assert runtime.frontier is not None
        self._frontier = runtime.frontier
        self._chain = runtime.shared(url_filters)
        self._generation = self._chain.generation
        allowed = getattr(crawler.spider, "allowed_domains", None) or ()
        # A link over Scrapy's default length becomes a row, so that it fails for all to see.
        longest = None if settings.getpriority("URLLENGTH_LIMIT") else _LONGEST_STORED_URL
        self._outlinks = Outlinks(settings, self._chain, self._frontier.seeds, allowed, longest)
        self._queue_of = quick_queue_namer(settings)
        self._follows_redirects = FOLLOW_REDIRECTS(settings)
        self._max_redirects = settings.getint("REDIRECT_MAX_TIMES")
        self._depth_priority = settings.getint("DEPTH_PRIORITY")
        self._skipper = runtime.shared(Skipper)
        self._lost_seeds = 0
        self._detours = Detours()
        self._removes_tracking = any(isinstance(f, TrackingFilter) for f in self._chain.filters)
        if any(isinstance(each, DepthFilter) for each in self._chain.filters):
            self._frontier.transitions.limits_depth = True

    def add_seeds(self, seeds: Iterable[Outlink]) -> None:
        frontier = self._frontier
        for seed in seeds:
            frontier.seeds.expect(seed.url)
            frontier.seen.add(seed.url)
            queue, schedule = self._queue_of(seed.url), frontier.schedule
            frontier.discover(seed_row(seed, queue, frontier.transitions, schedule))

    def is_outside(self, url: str) -> bool:
        """Whether its host is visited only for a site's sitemap."""
        rejection = self._outlinks.out_of_scope(url)
        return rejection is not None and rejection.filter == "scope"

    def follow(self, visit: ScheduledVisit) -> None:
        """Queue what a finished visit leads to."""
        if self._generation != self._chain.generation:
            self._generation = self._chain.generation
            self._frontier.seen.clear()
        self._skipper.judge(visit)
        self._follow(visit)
        self._skipper.conclude(visit)

    def _follow(self, visit: ScheduledVisit) -> None:
        page: Page | None = visit.page
        if visit.links and not self.is_outside(visit.url):
            # These stand for the whole site, and so are no deeper than the page that met them.
            metadata = visit.metadata | {"foundSitemap": ["false"]}
            self._add(visit.links, visit, metadata, deeper=False, listed=True)
        if visit.status is Status.REDIRECTION:
            if is_page(visit.private) and (visit.row.request is None or page is not None):
                self._redirect(visit)
        elif page is not None and visit.status is Status.FETCHED:
            seen = SeenWithin(self._frontier.seen, depth_of(page.metadata) + 1)
            if page.kind == "sitemap":
                # What it lists may be known, and set aside.
                self._add(page.new_outlinks(), visit, page.metadata, listed=True)
            else:
                links = self._skipper.without_sessions(page.new_outlinks(seen.unseen), visit)
                self._add(links, visit, page.metadata)
            if page._nofollow and page.follow:
                self._frontier.stats.inc_value("stormlike/skipped/nofollow link", page._nofollow)
            for part in page.subdocuments:
                self._record_part(part, visit)

    def _add(
        self,
        links: list[Outlink],
        source: ScheduledVisit,
        metadata: Metadata,
        *,
        deeper: bool = True,
        listed: bool = False,
    ) -> None:
        if not links:
            return
        frontier = self._frontier
        transitions, schedule = frontier.transitions, frontier.schedule
        inherited = transitions.metadata.inherited(source.url, metadata, deeper=deeper)
        priority = (
            -self._depth_priority * int(inherited.get("depth", ["0"])[0])
            if self._depth_priority
            else 0
        )
        seen = SeenWithin(frontier.seen, depth_of(inherited))
        kept = list(self._outlinks.keep(links, source.url, metadata, seen.add))
        frontier.stats.inc_value("stormlike/outlinks/kept", len(kept))
        if self._removes_tracking and (n := sum(without_tracking(x.url) != x.url for x in links)):
            frontier.stats.inc_value("stormlike/outlinks/tracking_removed", n)
            frontier.stats.inc_value("stormlike/skipped/tracking parameters taken out of a link", n)
        for link in kept:
            row = UrlRecord(
                url_key(link.url), self._queue_of(link.url), link.url, metadata=inherited
            )
            row.private = {"listed": True} if listed else self._skipper.state_of(link, source)
            place = priority if self._depth_priority else self._skipper.priority(row)
            frontier.discover(transitions.discovered(row, link.metadata, schedule, place))

    def _redirect(self, visit: ScheduledVisit) -> None:
        if not self._follows_redirects or "_redirTo" not in visit.metadata:
            return
        target: Any = visit.metadata["_redirTo"][0]
        via = [*visit.private.get("via", ()), visit.url]
        if via.count(target) > _MOST_RETURNS or len(via) > self._max_redirects:
            visit.fail("redirect loop", recheck=True)
            return
        # A site that refuses a URL without its session id gets one, under the same key.
        keys = {url_key(without_tracking(url)): url_key(url) for url in reversed(via)}
        earlier = keys.get(url_key(without_tracking(target)))
        returns = earlier is not None
        if not returns:
            target = self._outlinks.redirect(target, visit.url, visit.metadata)
            if not isinstance(target, str):
                self._note_lost_target(visit, str(target))
                return
        frontier = self._frontier
        given = sorted(given_through_redirect(visit, target))
        own = {
            key: values
            for key, values in visit.metadata.items()
            if key in given or key.startswith(_KEPT_THROUGH_REDIRECTS)
        }
        inherited = frontier.transitions.metadata.inherited(visit.url, visit.metadata, deeper=False)
        row = UrlRecord(
            earlier or url_key(target), self._queue_of(target), target, metadata=inherited
        )
        row.private = {"via": via, "given": given} if given else {"via": via}
        row.private |= self._skipper.state_of(Outlink(target), visit)
        # It goes first: what sent us there may not last.
        frontier.transitions.discovered(row, own, frontier.schedule, priority=1)
        if visit.http_status in TEMPORARY:
            row.private["detour"] = True
            stranded = self._detours.note(visit.row, row)
            returns |= self._detours.leads_back(row.key)
            for other in stranded:
                frontier.transitions.discovered(other, {}, frontier.schedule)
                frontier.discover(other, force=True)
        frontier.discover(row, force=returns)

    def _note_lost_target(self, visit: ScheduledVisit, rule: str) -> None:
        if visit.private.get("seed") and self._lost_seeds < _MOST_LOST_SEEDS_SHOWN:
            self._lost_seeds += 1
            logger.warning(
                "The seed %s redirects to %s, which is rejected by %s. To crawl that, seed it.",
                redact(visit.url),
                redact(visit.metadata["_redirTo"][0]),
                rule,
            )

    def _record_part(self, part: Page, visit: ScheduledVisit) -> None:
        # Fragments tell parts apart, but not rows.
        key = url_key(part.url.replace("#", "%23"))
        metadata = self._frontier.transitions.metadata.stored(part.metadata)
        private = UrlState(part=visit.url, at=self._frontier.now(), local=True)
        self._frontier.next_commit.parts[key] = UrlRecord(
            key,
            self._queue_of(part.url),
            part.url,
            Status.FETCHED,
            None,
            "",
            metadata,
            None,
            private,
        )
