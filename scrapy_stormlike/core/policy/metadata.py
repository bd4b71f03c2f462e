"""Which metadata is stored with a URL, and which passes on to its outlinks."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from scrapy_stormlike.model import Metadata, Visit
from scrapy_stormlike.settings import recrawl
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.utils.urls.origins import Origin

_WAY = ("depth", "url.path")
_ALWAYS_STORED = ("_redirTo", "error.*", "fetch.error.count", "isSitemap*", "isFeed")


def whole_number(metadata: Metadata, key: str) -> int | None:
    value = values[0].strip() if (values := metadata.get(key)) else ""
    return int(value) if value.isascii() and value.isdigit() and len(value) < 16 else None


def depth_of(metadata: Metadata) -> int:
    return whole_number(metadata, "depth") or 0


def with_way_of(other: Metadata, metadata: Metadata) -> Metadata:
    """`metadata` with the depth and path of `other`."""
    way = {key: other[key] for key in _WAY if key in other}
    return {key: values for key, values in metadata.items() if key not in _WAY} | way


def given_through_redirect(visit: Visit, target: str) -> Metadata:
    """What the user set on a URL follows it within its origin only, as it may hold headers."""
    if not (keys := visit.private.get("given")):
        return {}
    old, new = Origin.of(visit.url), Origin.of(target)
    if new != old and not new.upgrades(old):
        return {}
    return {key: visit.metadata[key] for key in keys if key in visit.metadata}


class _Keys:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact = frozenset(patterns)
        self._prefixes = tuple(key[:-1] for key in self._exact if key.endswith("*"))

    def select(self, metadata: Metadata, also: Collection[str] = ()) -> Metadata:
        return {
            key: values
            for key, values in metadata.items()
            if key in self._exact or key.startswith(self._prefixes) or key in also
        }


class MetadataRules:
    def __init__(self, settings: Source) -> None:
        self._track_depth = recrawl.TRACK_DEPTH(settings)
        self._track_path = recrawl.TRACK_PATH(settings)
        self._max_path = recrawl.MAX_PATH(settings)
        transfer = recrawl.METADATA_TRANSFER(settings)
        transfer += ["depth", "max.depth"] if self._track_depth else []
        transfer += ["url.path"] if self._track_path else []
        self._transfer = _Keys(transfer)
        self._stored = _Keys([*transfer, *recrawl.METADATA_PERSIST(settings), *_ALWAYS_STORED])

    def stored(self, metadata: Metadata, given: Collection[str] = ()) -> Metadata:
        """What is kept. `given` are the keys that the user set on this very URL."""
        return self._stored.select(metadata, given)

    def inherited(self, url: str, metadata: Metadata, *, deeper: bool = True) -> Metadata:
        """What the outlinks of the page at `url` start with."""
        inherited = self._transfer.select(metadata)
        if self._track_path:
            path = [*metadata.get("url.path", ()), url]
            del path[1 : max(1, len(path) - self._max_path + 1)]
            inherited["url.path"] = path
        if self._track_depth and deeper:
            inherited["depth"] = [str(depth_of(metadata) + 1)]
        return inherited
