"""The URL filters that need no rule file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from scrapy_stormlike.filters.base import Context
from scrapy_stormlike.model import Metadata, first, flag, to_metadata
from scrapy_stormlike.settings.fetching import SITEMAP_DISCOVERY
from scrapy_stormlike.urlfilters.base import URLFilter, Verdict
from scrapy_stormlike.utils.urls import domain_of, host_of


@dataclass
class BasicFilter(URLFilter):
    """Rejects long URLs, and those in which a piece between slashes occurs that many times."""

    max_length: int = -1
    max_path_repetition: int = 3

    checks_stored = True

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        if 0 < self.max_length < len(url):
            return self.reject("too long")
        pieces = url.rstrip("/").split("/")
        if self.max_path_repetition > 1 and len(pieces) > 4 and len(set(pieces)) < len(pieces):
            counts = Counter(piece for piece in pieces if piece)
            if max(counts.values()) >= self.max_path_repetition:
                return self.reject("repeating path")
        return url


class SelfFilter(URLFilter):
    """Rejects a page's links to itself in any letter case, but no redirect that mends the case."""

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        if source_url is None or len(url) != len(source_url):
            return url
        if "_redirTo" in source_metadata:
            return url != source_url
        return url.lower() != source_url.lower()


@dataclass
class DepthFilter(URLFilter):
    """Rejects what is over `max_depth` links from a seed. The metadata `max.depth` overrides it."""

    max_depth: int = -1

    checks_stored = True

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        return self._judge(url, source_metadata, 1)

    def _filter_stored(self, url: str, metadata: Metadata) -> Verdict:
        return self._judge(url, metadata, 0)

    def _judge(self, url: str, metadata: Metadata, steps: int) -> Verdict:
        own_limit = first(metadata, "max.depth") or ""
        limit = int(own_limit) if own_limit.isdecimal() else self.max_depth
        if limit < 0:
            return url
        depth = (first(metadata, "depth") or "").strip()
        steps += int(depth) if depth.removeprefix("-").isdecimal() else 0
        return self.reject("too deep") if steps > limit else url


@dataclass
class HostFilter(URLFilter):
    """Rejects links that leave the source page's host, or its registrable domain."""

    same_host: bool = False
    same_domain: bool = True

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        if not source_url or (host := host_of(url)) == (source_host := host_of(source_url)):
            return url
        if self.same_host:
            return self.reject("other host")
        if self.same_domain and domain_of(host) != domain_of(source_host):
            return self.reject("other domain")
        return url


@dataclass
class MetadataFilter(URLFilter):
    """Rejects all links of a page that has any of these metadata values, in any letter case."""

    values: Mapping[str, Any]

    def open(self, context: Context) -> None:
        given = to_metadata(self.values)
        self._pairs = [(key, value.lower()) for key, values in given.items() for value in values]

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        for key, value in self._pairs:
            if has_value(source_metadata, key, value):
                return self.reject(f"{key}={value}")
        return url


def has_value(metadata: Metadata, key: str, lower_case_value: str) -> bool:
    return key in metadata and any(each.lower() == lower_case_value for each in metadata[key])


@dataclass
class RobotsFilter(URLFilter):
    """Rejects what cached robots.txt rules forbid. All else is checked when it is fetched."""

    same_host_only: bool = False

    def open(self, context: Context) -> None:
        self._allows = context._robots or (lambda url: None)

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        if self.same_host_only and source_url and host_of(url) != host_of(source_url):
            return url
        return self._allows(url) is not False


class SitemapFilter(URLFilter):
    """On a site whose robots.txt names a sitemap, follows only what sitemaps list."""

    def open(self, context: Context) -> None:
        self._discovery = SITEMAP_DISCOVERY(context.settings)

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        if not flag(source_metadata, "foundSitemap") or flag(source_metadata, "isSitemap"):
            return url
        if first(source_metadata, "sitemap.discovery") is None:
            return not self._discovery
        return not flag(source_metadata, "sitemap.discovery")
