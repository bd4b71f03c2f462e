"""What is known of one item: where it was seen, and what was last reported."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from scrapy_stormlike.sinks.changes.items import differences

MOST_SIGHTINGS = 16


@dataclass
class Sighting:
    """A page gave one version of an item."""

    version: str
    at: int
    """The same for all items of one visit."""
    page: str = ""
    """The key of the page's row. Empty for an item from `start()`."""
    trail: list[str | None] = field(default_factory=list)
    """The URLs from the start request to the page. None stands for steps that are not known."""
    redirects: int = 0
    """How many steps before the last are only other URLs of the page."""
    times: int = 1
    is_news: bool = True
    """The page did not give this version before, and no report has looked at it yet."""
    doubted: list[int] = field(default_factory=list)
    """The starts of the runs that missed it, but could not be sure."""


@dataclass
class History:
    """Sightings never touch `reported`, so a run may be replayed or abandoned at any point."""

    key: Any
    fields: list[str]
    versions: dict[str, str] = field(default_factory=dict)
    """Items as JSON, by their digest."""
    sightings: list[Sighting] = field(default_factory=list)
    reported: str | None = None
    unsent: str | None = None
    """A line that is decided, and not yet known to be in the feed."""
    crowded: int = 0
    """When a sighting was last forgotten for lack of room."""

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> Self:
        sightings = [Sighting(**sighting) for sighting in data["sightings"]]
        copy: dict[str, Any] = {**data, "sightings": sightings, "versions": dict(data["versions"])}
        return cls(**copy)

    def dump(self) -> Any:
        """It takes the place of a `UrlState`, in rows of the ledger's own."""
        return vars(self) | {"sightings": [vars(sighting) for sighting in self.sightings]}

    def add(self, seen: Sighting, item: str) -> None:
        self.versions.setdefault(seen.version, item)
        for index, old in enumerate(self.sightings):
            if (old.page, old.version) == (seen.page, seen.version):
                if seen.at >= old.at:
                    times = seen.times + (old.times if seen.at == old.at else 0)
                    self.sightings[index] = replace(seen, times=times, is_news=old.is_news)
                return
        self.sightings.append(seen)
        if len(self.sightings) > MOST_SIGHTINGS:
            self._make_room()

    def _make_room(self) -> None:
        current = self.current()
        if len(current) > MOST_SIGHTINGS:
            # The reported version stays, or the order of the pages would decide on a change.
            current.sort(key=lambda s: s.at)
            reported = [s for s in current if s.version == self.reported][-1:]
            forgotten = next(s for s in current if s not in reported)
            current.remove(forgotten)
            self.crowded = max(self.crowded, forgotten.at)
        self._keep(current)

    def current(self) -> list[Sighting]:
        """The sightings of each page's latest visit."""
        if len(self.sightings) == 1:
            return list(self.sightings)
        latest = {s.page: s.at for s in sorted(self.sightings, key=lambda s: s.at)}
        return [s for s in self.sightings if s.at == latest[s.page]]

    def settle(self, standing: list[Sighting], since: int) -> None:
        """Decide what to report, given the sightings that still stand and the run's start."""
        old, new = self.reported, self._choose(standing, since)
        if new != old:
            self.unsent, self.reported = self._line(old, new), new
        self._keep(replace(s, is_news=False) if s.is_news else s for s in standing)

    def _choose(self, standing: list[Sighting], since: int) -> str | None:
        """Among items that share a key, the one reported stays for as long as it comes."""
        if not standing:
            return None
        confirmed = max((s.at for s in standing if s.version == self.reported), default=None)
        if confirmed is None:
            rivals = [s for s in standing if s.is_news or s.at >= since]
        else:
            rivals = [s for s in standing if s.is_news and confirmed < min(since, s.at)]
        best = min(rivals, key=lambda s: (s.at < since, not s.is_news, s.version), default=None)
        return self.reported if best is None else best.version

    def _line(self, old: str | None, new: str | None) -> str | None:
        before, after = (json.loads(self.versions[v]) if v else None for v in (old, new))
        fields: dict[str, list[Any]] = {}
        if before is None or after is None:
            change = "new" if before is None else "gone"
        elif fields := differences(before, after):
            change = "changed"
        else:
            return None
        line = {"change": change, "key": self.key, "item": after or before, "fields": fields}
        return json.dumps(line, ensure_ascii=False)

    def _keep(self, sightings: Iterable[Sighting]) -> None:
        self.sightings = list(sightings)
        used = {self.reported, *(s.version for s in self.sightings)}
        self.versions = {
            version: item for version, item in self.versions.items() if version in used
        }
