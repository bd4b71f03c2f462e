"""Reading the heads of many hosts' queues, at a cost that does not grow with the queues.

A search costs as much as dozens of hits, so hosts that want a few rows each share one. An engine
visits every match to sort it, so a long queue is searched only up to a horizon, a due time some
thousands of rows in. It is searched as a whole only when that gives too few.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from scrapy_stormlike.stores.base import Window
from scrapy_stormlike.stores.search.index import MOST_HEADS, Hit, Index, Query
from scrapy_stormlike.utils.batching import batches

_ORDER = ("due", "id")
_NEVER = 2**62
_LONG = 5000


class Queues:
    """Hosts and keys are given as the ids of their documents. Refresh the index first."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._horizons: dict[tuple[str, bool], int] = {}

    def read(self, windows: Sequence[Window]) -> list[list[Hit]]:
        found = dict(self._read_together(windows))
        others = {n: _query(window) for n, window in enumerate(windows) if n not in found}
        found |= zip(others, self._read_apart(list(others.values())), strict=True)
        return [found[n] for n in range(len(windows))]

    def earliest(self, hosts: Collection[str]) -> dict[str, int | None]:
        dues: dict[str, int | None] = {}
        long = [host for host in hosts if (host, True) in self._horizons]
        for page in batches(set(hosts).difference(long)):
            query = Query({}, among={"queue": page}, between={"due": (None, None)})
            dues |= {host: group.due for host, group in self._index.group(query, "queue").items()}
        firsts = [replace(_query(Window(host, _NEVER, 1)), narrowed=False) for host in long]
        for host, hits in zip(long, self._read_apart(firsts), strict=True):
            dues[host] = hits[0].position[0] if hits else None
        return dues

    def _read_together(self, windows: Sequence[Window]) -> Iterator[tuple[int, list[Hit]]]:
        """The number and rows of each window that a shared search answers."""
        alike: dict[tuple[int | None, int, int], list[int]] = {}
        for n, window in enumerate(windows):
            is_long = (window.host, window.after is None) in self._horizons
            if 0 < _depth(window) <= MOST_HEADS and not is_long:
                start = window.after[0] if window.after else None
                alike.setdefault((start, window.until, _depth(window).bit_length()), []).append(n)
        for (start, until, _), numbers in alike.items():
            for page in batches(numbers, 100) if len(numbers) > 1 else ():
                query = Query(
                    {},
                    among={"queue": {windows[n].host for n in page}},
                    between={"due": (start, until)},
                    sort=_ORDER,
                    limit=max(_depth(windows[n]) for n in page),
                    narrowed=True,
                )
                heads = self._index.heads(query, "queue")
                for n in page:
                    size, hits = heads.get(windows[n].host, (0, []))
                    rows = _cut(hits, windows[n])
                    if size == len(hits) or (len(rows) == windows[n].limit and size <= _LONG):
                        yield n, rows

    def _read_apart(self, queries: list[Query]) -> list[list[Hit]]:
        near = [self._within_horizon(query) for query in queries]
        found = self._index.first(near)
        scouts = {}
        for n, query in enumerate(queries):
            if len(found[n]) < query.limit:
                self._horizons.pop(_part(query), None)
                if near[n] is not query:
                    [found[n]] = self._index.first([query])
            if len(found[n]) == query.limit > 0 and _part(query) not in self._horizons:
                rest = {"due": (found[n][-1].position[0], query.between["due"][1])}
                scouts[_part(query)] = replace(
                    query, between=rest, after=None, offset=_LONG, limit=1
                )
        for part, hits in zip(scouts, self._index.search(list(scouts.values())), strict=True):
            if hits:
                self._horizons[part] = hits[0].position[0]
        return found

    def _within_horizon(self, query: Query) -> Query:
        horizon = self._horizons.get(_part(query), _NEVER)
        if query.between["due"][1] <= horizon:
            return query
        return replace(query, between={"due": (None, horizon)})


def _query(window: Window) -> Query:
    return Query(
        {"queue": window.host},
        unless={"id": window.skip},
        between={"due": (None, window.until)},
        sort=_ORDER,
        after=window.after,
        limit=window.limit,
        narrowed=True,
    )


def _part(query: Query) -> tuple[str, bool]:
    """A continuous crawl reads each queue in two places: from its start, and further in."""
    return query.equal["queue"], query.after is None


def _depth(window: Window) -> int:
    return window.limit + len(window.skip)


def _cut(hits: list[Hit], window: Window) -> list[Hit]:
    return [
        hit
        for hit in hits
        if (window.after is None or hit.position > window.after) and hit.id not in window.skip
    ][: window.limit]
