"""The links of an HTML page."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, TypeAlias
from urllib.parse import quote

from selectolax.lexbor import LexborNode

from scrapy_stormlike.model import Outlink
from scrapy_stormlike.parsing.text import short_text
from scrapy_stormlike.utils.urls import is_normal, normalize, resolve

Anchors: TypeAlias = dict[str, tuple[str, ...]]
"""Distinct URLs, each with the texts of the links to it."""
Unseen: TypeAlias = Callable[[Collection[str]], Iterable[str]]
"""Picks the URLs that are new, in their order."""

_MAX_ANCHOR_LENGTH = 1000
_MAX_ANCHORS = 100

# A path and query that need no escaping, and have no dot segments or scheme.
_PLAIN = re.compile(r"(?!//)/?(?:[\w~-][\w.~,=+-]*+/?)*+(?:\?[\w.~,=+&%/:;-]+)?", re.A)
_BASE = re.compile(r"(https?://[^/]*)(?:[^?]*/)")
_QUERY = re.compile(r"\?[^#]*")
_ASCII = bytes(range(128))
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 10_000, 200

_plain_paths: set[str] = set()
"""Links from the root that were found plain. A site's pages have most of theirs in common."""


class Resolver:
    """`urls.resolve` for many links of one page, with a short cut for plain paths."""

    def __init__(self, base: str, charset: str = "utf-8") -> None:
        self._base = base
        self._charset = None if charset.startswith("utf") else charset
        parts = _BASE.match(normalize(base) or "")
        self._folder, self.origin = (parts[0], parts[1]) if parts else ("", "")
        self._root = self.origin + "/"

    def resolve(self, href: str) -> str | None:
        if href and self.origin:
            if href in _plain_paths:
                return self.origin + href
            start = href[0]
            if start != "?" and _PLAIN.fullmatch(href):
                if start != "/":
                    return self._folder + href
                if len(_plain_paths) >= _MOST_REMEMBERED:
                    _plain_paths.clear()
                if len(href) <= _LONGEST_REMEMBERED:
                    _plain_paths.add(href)
                return self.origin + href
            if href.startswith(self._root) and _PLAIN.fullmatch(href, len(self.origin)):
                return href
        if is_normal(href):
            return href
        if self._charset and not href.isascii():
            href = _QUERY.sub(self._encode_query, href, 1)
        return resolve(self._base, href)

    def _encode_query(self, query: re.Match[str]) -> str:
        """Browsers send a query in the charset of the page."""
        return quote(query[0], _ASCII, self._charset, "xmlcharrefreplace")


def outlinks(anchors: Anchors, unseen: Unseen = iter) -> list[Outlink]:
    return [
        Outlink(url, {"anchors": [" ".join(text.split()) for text in texts]} if texts else {})
        for url in unseen(anchors)
        for texts in [anchors[url]]
    ]


class Collected(NamedTuple):
    anchors: Anchors
    capped: bool
    """Whether the limit left any out."""
    nofollow: int
    """How many were left out for being marked so."""


def collect(
    nodes: list[LexborNode], resolver: Resolver, limit: int, *, obey_nofollow: bool, with_text: bool
) -> Collected:
    """Where the elements lead."""
    marked, origin = 0, resolver.origin
    familiar = _plain_paths if origin else ()
    anchors: Anchors = {}
    resolved: dict[str, str | None] = {}
    url: str | None
    for node in nodes:
        attributes = node.attributes
        if not (href := attributes.get("href")):
            if "href" not in attributes and "xlink:href" not in attributes:
                continue
            href = attributes.get("href", attributes.get("xlink:href")) or ""
        nofollow = "rel" in attributes and _says_nofollow(attributes["rel"] or "")
        if nofollow and obey_nofollow:
            marked += 1
            continue
        if href in familiar:
            url = origin + href
        else:
            href = _without_fragment(href) if "#" in href else href
            if href not in resolved:
                resolved[href] = resolver.resolve(href)
            if (url := resolved[href]) is None:
                continue
        if len(anchors) == limit and url not in anchors:
            return Collected(anchors, True, marked)
        texts = anchors.setdefault(url, ())
        if (
            with_text
            and not nofollow
            and len(texts) < _MAX_ANCHORS
            and (text := short_text(node).strip())
        ):
            anchors[url] = (*texts, text[:_MAX_ANCHOR_LENGTH])
    return Collected(anchors, False, marked)


def _says_nofollow(rel: str) -> bool:
    return "nofollow" in rel.lower().replace(",", " ").split()


def _without_fragment(href: str) -> str:
    """A space before the fragment counts, whereas a final one would be trimmed."""
    before = href.partition("#")[0]
    return before if not before or before[-1] > " " else href
