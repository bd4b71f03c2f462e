"""Queues what pages need in order to be replayed, and keeps that from the spider."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy_stormlike.core import limits
from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.frontier.seeding import quick_queue_namer
from scrapy_stormlike.core.frontier.seen import SeenWithin
from scrapy_stormlike.core.policy.bodies import is_asset
from scrapy_stormlike.core.policy.requisites import TOO_DEEP, is_page
from scrapy_stormlike.core.policy.secrets import for_its_site, site_of
from scrapy_stormlike.core.runtime import Runtime, current_visit, visit_of
from scrapy_stormlike.fetching.browser import page_rendered, resource_skipped
from scrapy_stormlike.fetching.refusals import Refused
from scrapy_stormlike.model import Status, UrlRecord, UrlState, Visit, first
from scrapy_stormlike.parsing import requisites
from scrapy_stormlike.parsing.links import Resolver
from scrapy_stormlike.parsing.refresh import RefreshReader
from scrapy_stormlike.settings.archiving import WARC_DIR, WARC_UPLOAD_URL
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.utils.urls import digest, url_key

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

# Imports may run deep, whereas frames within frames multiply.
_DEEPEST, _FRAME_STEP = 25, 4
_MOST_RETURNS = 2
_LONGEST_URL = 16_000
_QUICK_SIZE = 200_000


def _ignore(response: Response, **kwargs: Any) -> None:
    """The callback of a requisite, which is archived by then."""


def _content_type(response: Response) -> str:
    return (response.headers.get(b"Content-Type") or b"").decode("latin-1")


def _place_of_archive(settings: Source) -> str:
    if url := WARC_UPLOAD_URL(settings):
        return url.partition("?")[0].rpartition("@")[2].rstrip("/")  # Its keys may change.
    return str(Path(WARC_DIR(settings) or "").expanduser().resolve())


class RequisitesMiddleware(Component):
    """Belongs between decompression and the browser, to read pages as they were served."""

    def __init__(self, crawler: Crawler) -> None:
        self._runtime, self._stats = Runtime.of(crawler), crawler.stats
        self._queue_of = quick_queue_namer(crawler.settings)
        self._archive = digest(_place_of_archive(crawler.settings))[:8]
        self._max_redirects = crawler.settings.getint("REDIRECT_MAX_TIMES")
        self._refreshes = RefreshReader(crawler.settings)
        self._runtime.visit_listeners.append(self._visited)
        crawler.signals.connect(self._rendered, page_rendered)
        crawler.signals.connect(self._skipped, resource_skipped)

    def process_request(self, request: Request) -> None:
        state = visit_of(request).private
        if not is_page(state):
            request.callback = _ignore
            if state["requisite"] > _DEEPEST:
                raise Refused(TOO_DEEP, recheck=False)

    async def process_response(self, request: Request, response: Response) -> Response:
        visit = visit_of(request)
        is_error_page = response.status in {404, 410} and is_page(visit.private)
        if visit.row is None or not (200 <= response.status < 300 or is_error_page):
            return response
        url, content_type, body = response.url, _content_type(response), response.body
        if len(body) < _QUICK_SIZE:
            found = requisites.in_body(url, content_type, body)
        else:
            found = await asyncio.to_thread(requisites.in_body, url, content_type, body)
        header = b",".join(response.headers.getlist(b"Link")).decode("latin-1")
        found += requisites.in_link_header(url, header)
        is_frame = requisites.kind_of(url, content_type, body) == "markup"
        if not is_page(visit.private):
            visit.private["asset"] = is_asset(content_type.encode("latin-1"))
            if is_frame and b"refresh" in body[:_QUICK_SIZE].lower():
                found += self._refresh_targets(response)
        self._note(visit, found, _FRAME_STEP if is_frame else 1)
        return response

    def _refresh_targets(self, response: Response) -> list[str]:
        values = requisites.refreshes(response.body[:_QUICK_SIZE])
        read = (self._refreshes.read(v, response.url, Resolver(response.url)) for v in values)
        return [refresh.target for refresh in read if refresh]

    def _rendered(self, url: str, response: Response) -> None:
        found = requisites.in_body(url, _content_type(response), response.body)
        self._note(current_visit.get(), found, _FRAME_STEP)

    def _skipped(self, url: str) -> None:
        self._note(current_visit.get(), [url], _FRAME_STEP)

    def _note(self, visit: Visit | None, urls: Iterable[str], step: int) -> None:
        if visit is not None:
            visit.requisites.update(dict.fromkeys(urls, step))

    def _visited(self, visit: Visit) -> None:
        frontier, state = self._runtime.frontier, visit.private
        assert frontier is not None
        level = 0 if is_page(state) else state["requisite"]
        for url, step in visit.requisites.items():
            # Apart from the links, since one that was seen as a requisite may be new as a page.
            name, seen = f"+{url}", SeenWithin(frontier.seen, level + step)
            if seen.unseen([name]):
                seen.add(name)
                self._queue(url, visit, UrlState(requisite=level + step))
        if "requisite" in state and visit.status is Status.REDIRECTION:
            self._follow_redirect(visit)
        if not is_page(state):
            is_lost = visit.status in {Status.ERROR, Status.FETCH_ERROR}
            self._stats.inc_value(f"stormlike/requisites/{'missing' if is_lost else 'archived'}")

    def _follow_redirect(self, visit: Visit) -> None:
        if (target := first(visit.metadata, "_redirTo")) is None:
            return
        via = [*visit.private.get("via", ()), visit.url]
        if via.count(target) > _MOST_RETURNS or len(via) > self._max_redirects:
            visit.fail("redirect loop", recheck=True)
        elif not (is_page(visit.private) and target in via):
            state = UrlState(requisite=visit.private["requisite"], via=via)
            self._queue(target, visit, state, force=target in via)

    def _queue(self, url: str, source: Visit, state: UrlState, *, force: bool = False) -> None:
        frontier = self._runtime.frontier
        assert frontier is not None
        if len(url := for_its_site(url)) > _LONGEST_URL:
            self._stats.inc_value(f"stormlike/skipped/{limits.URL_LENGTH}")
            return
        metadata = frontier.transitions.metadata.inherited(source.url, source.metadata)
        if site_of(url) != site_of(source.url):
            # The rest may hold headers and cookies that were meant for the page's site.
            metadata = {key: metadata[key] for key in ("depth", "url.path") if key in metadata}
        row = UrlRecord(url_key(url), self._queue_of(url), url, metadata=metadata)
        row.private = state | {"requisite_only": True, "archive": self._archive}
        # Ahead of further pages, so that a page and its requisites are of the same time.
        frontier.transitions.discovered(row, {}, frontier.schedule, priority=1)
        frontier.discover(row, force=force)
