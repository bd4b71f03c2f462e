"""The links of an HTML page."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass
from urllib.parse import quote

from selectolax.lexbor import LexborNode

from scrapy_stormlike.model import Outlink
from scrapy_stormlike.urls import normalize, resolve

_MAX_ANCHOR_LENGTH = 1000
_MAX_ANCHORS = 100

# A path and query that need no escaping, and have no dot segments or scheme.
_PLAIN = re.compile(r"(?!//)/?(?:[\w~-][\w.~,=+-]*+/?)*+(?:\?[\w.~,=+&%/:;-]+)?", re.A)
_BASE = re.compile(r"(https?://[^/]*)(?:[^?]*/)")
_QUERY = re.compile(r"\?[^#]*")
_ASCII = bytes(range(128))


class Resolver:
    """`urls.resolve` for many links of one page, with a short cut for plain paths."""

    def __init__(self, base: str, charset: str = "utf-8") -> None:
        self._base = base
        self._charset = None if charset.startswith("utf") else charset
        parts = _BASE.match(normalize(base) or "")
        self._folder, self._origin = (parts[0], parts[1]) if parts else ("", "")

    def resolve(self, href: str) -> str | None:
        if href and self._origin and href[0] != "?" and _PLAIN.fullmatch(href):
            return (self._origin if href[0] == "/" else self._folder) + href
        if self._charset and not href.isascii():
            href = _QUERY.sub(self._encode_query, href, 1)
        return resolve(self._base, href)

    def _encode_query(self, query: re.Match[str]) -> str:
        """Browsers send a query in the charset of the page."""
        return quote(query[0], _ASCII, self._charset, "xmlcharrefreplace")


@dataclass(slots=True)
class Links:
    """Distinct URLs, each with the elements whose text describes it."""

    anchors: dict[str, list[LexborNode]]
    track_anchors: bool

    def __call__(self, known: Container[str]) -> list[Outlink]:
        return [self._outlink(url) for url in self.anchors if url not in known]

    def _outlink(self, url: str) -> Outlink:
        if self.track_anchors:
            texts = [
                text
                for node in self.anchors[url][:_MAX_ANCHORS]
                if (text := " ".join(node.text()[:_MAX_ANCHOR_LENGTH].split()))
            ]
            if texts:
                return Outlink(url, {"anchors": texts})
        return Outlink(url, {})


def collect(
    nodes: list[LexborNode], resolver: Resolver, limit: int, *, obey_nofollow: bool
) -> tuple[dict[str, list[LexborNode]], bool]:
    """The elements by the URL they lead to, and whether `limit` left any out."""
    anchors: dict[str, list[LexborNode]] = {}
    resolved: dict[str, str | None] = {}
    for node in nodes:
        attributes = node.attributes
        if "href" not in attributes:
            continue
        rel = attributes.get("rel")
        nofollow = rel and "nofollow" in rel.lower().replace(",", " ").split()
        if nofollow and obey_nofollow:
            continue
        href = attributes["href"] or ""
        if "#" in href and (before := href.partition("#")[0])[-1:] > " ":
            href = before
        elif href[:1] == "#":
            href = ""
        if href in resolved:
            url = resolved[href]
        else:
            url = resolved[href] = resolver.resolve(href)
        if url is None:
            continue
        if url not in anchors:
            if len(anchors) == limit:
                return anchors, True
            anchors[url] = []
        if not nofollow:
            anchors[url].append(node)
    return anchors, False
