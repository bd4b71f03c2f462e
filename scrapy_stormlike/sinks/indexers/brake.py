"""The brake on deletions: a host that loses most of its pages at once is more likely broken.

Each host's tally is a value in the status store, so it holds across workers and restarts.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from scrapy_stormlike.model import Status
from scrapy_stormlike.settings.declare import NEVER, Source
from scrapy_stormlike.settings.indexing import DELETE_BRAKE_DOCUMENTS, DELETE_BRAKE_SHARE
from scrapy_stormlike.settings.recrawl import ADAPTIVE, ADAPTIVE_MAX_INTERVAL, FETCH_INTERVAL
from scrapy_stormlike.stores.base import Store

_PREFIX = "brake/"
_DAY = 86400
_HANDFUL = 6
"""So many documents may be most of a tiny site, and yet an ordinary edit."""


class Loss(NamedTuple):
    """What one page is about to take out of the index."""

    documents: int
    share: float
    """Of that page's documents."""


@dataclass
class Tally:
    since: int
    size: int = 0
    """The most pages that the host has had since then."""
    documents: int = 0
    pages: float = 0
    engaged: bool = False


class Brake:
    def __init__(self, settings: Source) -> None:
        self._documents = DELETE_BRAKE_DOCUMENTS(settings)
        self._share = DELETE_BRAKE_SHARE(settings)
        intervals = [_DAY, FETCH_INTERVAL(settings)]
        if ADAPTIVE(settings):
            intervals.append(ADAPTIVE_MAX_INTERVAL(settings))
        # Long enough to see every page of a host, and short enough to forget its usual turnover.
        self._memory = 2000 * max(seconds for seconds in intervals if seconds != NEVER)

    def admit(
        self, store: Store, host: str, losses: Sequence[Loss], *, answers_well: bool = False
    ) -> int:
        """Count the losses against the host. Return how many of them, from the first, may go."""
        if self._share >= 1:
            return len(losses)
        if (free := self._documents) is None:
            free = _HANDFUL if answers_well else 0
        name, now = _PREFIX + host, store.now()
        counts = known.counts if (known := store.hosts([host]).get(host)) else {}
        size = counts.get(Status.FETCHED, 0) + counts.get(Status.FETCH_ERROR, 0)
        while True:
            stored, version = store.get_value(name)
            tally = Tally(**stored) if stored else Tally(now)
            if tally.engaged:
                return 0
            if now - tally.since > self._memory:
                tally = Tally(now)
            tally.size = max(tally.size, size)
            admitted = self._count(tally, losses, free)
            if store.swap_value(name, asdict(tally), version):
                return admitted

    def _count(self, tally: Tally, losses: Sequence[Loss], free: int) -> int:
        for position, loss in enumerate(losses):
            documents, pages = tally.documents + loss.documents, tally.pages + loss.share
            if documents > free and pages > self._share * tally.size:
                tally.engaged = True
                return position
            tally.documents, tally.pages = documents, pages
        return len(losses)


def braked_hosts(store: Store) -> list[str]:
    """The hosts whose deletions are stopped."""
    tallies = store.list_values(_PREFIX).items()
    return sorted(name.removeprefix(_PREFIX) for name, value in tallies if value.data["engaged"])


def release(store: Store, hosts: Collection[str]) -> None:
    store.delete_values([_PREFIX + host for host in hosts])
