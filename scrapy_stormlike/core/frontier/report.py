"""How a run went: what it fetched, and what it failed at, skipped or left undone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from scrapy_stormlike.core.frontier.records import OF_THE_RUN, Record
from scrapy_stormlike.model import Status, Visit
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.urls import redact

Outcome = Literal["complete", "incomplete", "closed", "interrupted"]

STATS = f"{OF_THE_RUN}stats/"
"""With a worker's name: what that process has counted."""

_REFUSALS = {"robots.txt", "ignored", "crawl_delay", "filtered"}
_SKIPPED_STATS = {
    "dupefilter/filtered": "duplicate",
    "offsite/filtered": "offsite",
    "depth/request_ignored_count": "too deep",
    "urllength/request_ignored_count": "URL too long",
    "item_dropped_count": "dropped item",
    "stormlike/not_due": "not due",
    "stormlike/budget/set_aside": "host budget",
    "stormlike/seeds/skipped": "bad seed line",
}
_MOST_CAUSES_SHOWN = 8


def stat_for(visit: Visit) -> str | None:
    """The stat under which a visit that gave no page is counted."""
    if visit.status not in {Status.ERROR, Status.FETCH_ERROR}:
        return None
    kind = "skipped" if visit.cause.partition(":")[0] in _REFUSALS else "failed"
    return f"stormlike/{kind}/{visit.cause}"


def stats_of_run(store: Store, but: str = "") -> Counter[str]:
    total: Counter[str] = Counter()
    for name, value in store.list_values(STATS).items():
        if name != STATS + but:
            total.update(value.data)
    return total


def by_cause(stats: Mapping[str, Any], kind: str) -> dict[str, int]:
    prefix = f"stormlike/{kind}/"
    counts: Counter[str] = Counter()
    for name, count in stats.items():
        if isinstance(name, str) and name.startswith(prefix) and count:
            counts[redact(name.removeprefix(prefix))] += count
    return dict(counts)


@dataclass
class Report(Record):
    outcome: Outcome = "complete"
    reason: str = "finished"
    """Scrapy's reason for closing the spider."""
    fetched: int = 0
    items: int = 0
    failed: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    cut: dict[str, int] = field(default_factory=dict)
    undone: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, outcome: Outcome, reason: str, stats: Mapping[str, Any]) -> Report:
        """Redacted here, since a command that prints it may not know the crawl's secrets."""
        # Scrapy counts those as dropped items too.
        dropped = stats.get("item_dropped_count", 0) - stats.get("stormlike/skipped/noindex", 0)
        stats = {**stats, "item_dropped_count": max(0, dropped)}
        skipped = {cause: stats[name] for name, cause in _SKIPPED_STATS.items() if stats.get(name)}
        return cls(
            outcome,
            redact(str(reason)),
            fetched=stats.get(f"stormlike/status/{Status.FETCHED}", 0),
            items=stats.get("item_scraped_count", 0),
            failed=by_cause(stats, "failed"),
            skipped=skipped | by_cause(stats, "skipped"),
            cut=by_cause(stats, "cut"),
            undone=by_cause(stats, "undone"),
        )

    def lines(self) -> Iterator[str]:
        yield f"fetched: {self.fetched:,}"
        yield f"items: {self.items:,}"
        yield _line("failed", self.failed)
        yield _line("skipped", self.skipped)
        if self.cut:
            yield _line("cut short", self.cut)
        yield _line("left undone", self.undone)


def _line(title: str, counts: Mapping[str, int]) -> str:
    common = Counter(counts).most_common()
    parts = [f"{count:,} {cause}" for cause, count in common[:_MOST_CAUSES_SHOWN]]
    if rest := sum(count for _, count in common[_MOST_CAUSES_SHOWN:]):
        parts.append(f"{rest:,} other")
    return f"{title}: {sum(counts.values()):,}" + (f" ({'; '.join(parts)})" if parts else "")
