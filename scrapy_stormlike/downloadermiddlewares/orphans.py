"""Lets the pages go that no link leads to any more."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.policy.transitions import GONE
from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.core.sink import Sink
from scrapy_stormlike.fetching.refusals import Refused
from scrapy_stormlike.model import ORPHAN, SOFT_404, Outlink, Status, Visit, first, flag
from scrapy_stormlike.parsing import Page
from scrapy_stormlike.sinks import linkgraph
from scrapy_stormlike.urlfilters.outlinks import Outlinks
from scrapy_stormlike.urlfilters.shared import url_filters

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler

_LINKS_REMEMBERED = 50_000


class OrphanMiddleware(Component, Sink):
    """Notes each page's links in its own row, and follows them all when a run is complete.

    An orphan is then refused in the next run, and so leaves the index as any page that is gone.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._runtime = crawler, Runtime.of(crawler)
        self._runtime.add_sink(self)
        self._kept: dict[str, int] = {}
        self._node_of = lru_cache(_LINKS_REMEMBERED)(linkgraph.node_of)

    @cached_property
    def _outlinks(self) -> Outlinks:
        assert self._runtime.frontier is not None
        chain = self._runtime.shared(url_filters)
        return Outlinks(self._crawler.settings, chain, self._runtime.frontier.seeds)

    def process_request(self, request: Request) -> None:
        if "orphan" in visit_of(request).private:
            raise Refused(ORPHAN, "no link has led to it for several runs")

    def write(self, visit: Visit) -> None:
        if visit.row is None or visit.http_status == 304:
            return
        page: Page | None = visit.page
        urls = [link.url for link in visit.links]
        if target := first(visit.metadata, "_redirTo"):
            urls.append(target)
        is_gone = visit.http_status in {301, 308, *GONE} or visit.cause == SOFT_404
        is_read = visit.status is Status.FETCHED
        if page is not None and is_read:
            urls += [link.url for link in page.new_outlinks() or page.outlinks]
        with self._outlinks.trial():
            nodes = {self._kept.get(url) or self._node(url, visit.url) for url in urls}
        is_blank = page is not None and not (urls or page.text)
        is_whole = is_read and not (is_blank or visit.failing_cut)
        is_entrance = "seed" in visit.private or flag(visit.metadata, "isSitemap")
        if not (is_whole or (is_gone and not is_entrance)):
            nodes.update(linkgraph.unpack(visit.private.get("links", "")))
        if nodes or is_read or "links" in visit.private:
            visit.private["links"] = linkgraph.pack(nodes)

    def _node(self, url: str, source: str) -> int:
        """That of the URL as the filters leave it, since it is stored so."""
        link = next(self._outlinks.keep([Outlink(url)], source, {}), None)
        if link is None:
            return self._node_of(url)  # It may pass from another page.
        if len(self._kept) >= _LINKS_REMEMBERED:
            self._kept.clear()
        self._kept[url] = linkgraph.node_of(link.url)
        return self._kept[url]

    async def finish(self, complete: bool) -> None:
        frontier, conn = self._runtime.frontier, self._runtime.store
        if complete and frontier and conn and not frontier.run.batch:
            unlinked = await linkgraph.find_orphans(conn, frontier.run.number)
            self._crawler.stats.set_value("stormlike/pages/unlinked", unlinked)
