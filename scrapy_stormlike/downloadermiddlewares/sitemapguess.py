"""Trying /sitemap.xml where robots.txt names no sitemap."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.policy.guesses import GUESSED, WRONG_GUESS
from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.downloadermiddlewares.robotstxt import RobotsCache, origin_of
from scrapy_stormlike.fetching.refusals import Refused
from scrapy_stormlike.model import Outlink, Visit, first, flag

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

_SITEMAP = re.compile(rb"^\x1f\x8b|^\W*https?://|<(?:\w+:)?(?:urlset|sitemapindex|rss|feed)[\s>]")
_SITEMAP_URL = re.compile(rb"[^?]*(?:sitemap|\.xml)", re.I)


def _is_guess(visit: Visit) -> bool:
    is_marked = GUESSED in visit.metadata.get("isSitemap", ())
    return is_marked and not {"at", "seed"} & visit.private.keys()


def _leads_to_sitemap(response: Response) -> bool:
    """Many sites answer any path with their home page, or with a redirect to it."""
    if 300 <= response.status < 400:
        return bool(_SITEMAP_URL.match(response.headers.get(b"Location") or b""))
    start = response.body[:65_536].replace(b"\0", b"")  # In case it is UTF-16.
    return response.status == 200 and bool(_SITEMAP.search(start))


class SitemapGuessMiddleware(Component):
    """Belongs below `RetryMiddleware`. A wrong guess is no failure, and leaves no row."""

    def __init__(self, crawler: Crawler) -> None:
        self._stats = crawler.stats
        self._robots = Runtime.of(crawler).shared(RobotsCache)
        self._tried: set[str] = set()

    def process_response(self, request: Request, response: Response) -> Response:
        visit = visit_of(request)
        if _is_guess(visit):
            if not _leads_to_sitemap(response):
                self._stats.inc_value("stormlike/sitemaps/wrong_guesses")
                raise Refused(WRONG_GUESS)
        elif visit.row is not None and response.status in {200, 304}:
            self._guess(visit, origin_of(request.url))
        return response

    def _guess(self, visit: Visit, origin: str) -> None:
        wish = first(visit.metadata, "sitemap.discovery") or "true"
        if origin in self._tried or wish.strip().lower() != "true":
            return
        self._tried.add(origin)
        url = f"{origin}/sitemap.xml"
        is_known = flag(visit.metadata, "foundSitemap") or flag(visit.metadata, "isSitemap")
        if not is_known and self._robots.cached_verdict(url) is not False:
            visit.links.append(Outlink(url, {"isSitemap": ["true", GUESSED]}))
