"""Reading the heads of many hosts' queues in few searches.

A search costs as much as dozens of hits, and most hosts have few rows. So we count first, and
fetch all the short queues with one search.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from scrapy_stormlike.stores.base import Window
from scrapy_stormlike.stores.search.index import Group, Hit, Index, Query, pages

_ORDER = ("due", "id")
_WORTH_COUNTING = 4
_SPARE_HITS = 20
_LONG = 5000


class Queues:
    """Hosts and keys are given as the ids of their documents. Refresh the index first."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._long: set[str] = set()
        """Queues found too long to be worth counting again."""

    def read(self, windows: Sequence[Window]) -> list[list[Hit]]:
        until = max(window.until for window in windows)
        groups = self._count({window.host for window in windows}, until)
        short = {
            n: window
            for n, window in enumerate(windows)
            if window.host in groups and groups[window.host].size <= window.limit + _SPARE_HITS
        }
        queues = self._whole({w.host for w in short.values() if groups[w.host].size}, until)
        found = {n: _cut(queues.get(window.host, []), window) for n, window in short.items()}
        others = {
            n: _query(w, w.host in self._long) for n, w in enumerate(windows) if n not in short
        }
        found |= zip(others, self._index.first(list(others.values())), strict=True)
        return [found[n] for n in range(len(windows))]

    def earliest(self, hosts: Collection[str]) -> dict[str, int | None]:
        dues = {host: group.due for host, group in self._count(hosts, None).items()}
        others = [host for host in hosts if host not in dues]
        queries = [
            Query(
                {"queue": host},
                between={"due": (None, None)},
                sort=_ORDER,
                limit=1,
                broad=host in self._long,
            )
            for host in others
        ]
        for host, hits in zip(others, self._index.search(queries), strict=True):
            dues[host] = hits[0].position[0] if hits else None
        return dues

    def _count(self, hosts: Collection[str], until: int | None) -> dict[str, Group]:
        """The hosts that it pays to count."""
        wanted = [host for host in hosts if host not in self._long]
        if len(wanted) < _WORTH_COUNTING:
            return {}
        groups = dict.fromkeys(wanted, Group(0, None))
        for page in pages(wanted):
            query = Query({}, among={"queue": page}, between={"due": (None, until)})
            groups |= self._index.group(query, "queue")
        self._long.update(host for host, group in groups.items() if group.size > _LONG)
        return groups

    def _whole(self, hosts: Collection[str], until: int) -> dict[str, list[Hit]]:
        queues: dict[str, list[Hit]] = {host: [] for host in hosts}
        for page in pages(hosts):
            query = Query(
                {},
                among={"queue": page},
                between={"due": (None, until)},
                sort=("queue", *_ORDER),
                narrowed=True,
            )
            for hits in self._index.find(query):
                for hit in hits:
                    queues[hit.position[0]].append(hit._replace(position=hit.position[1:]))
        return queues


def _query(window: Window, broad: bool) -> Query:
    return Query(
        {"queue": window.host},
        unless={"id": window.skip},
        between={"due": (None, window.until)},
        sort=_ORDER,
        after=window.after,
        limit=window.limit,
        broad=broad,
        narrowed=True,
    )


def _cut(queue: list[Hit], window: Window) -> list[Hit]:
    return [
        hit
        for hit in queue
        if hit.position[0] <= window.until
        and (window.after is None or hit.position > window.after)
        and hit.id not in window.skip
    ][: window.limit]
