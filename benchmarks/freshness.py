"""The adaptive schedule's freshness beside a fixed interval's, at the same number of fetches.

Simulates a continuous crawl of a site whose pages change at random, at very different rates. Each
fetch goes through the real change detection and the real status rules; only the clock and the site
are made up. Freshness is the share of time for which a page's last fetch is still current.

    python benchmarks/freshness.py [--pages N] [--days N] [--warm-up N]
"""

from __future__ import annotations

import argparse
import random
from bisect import bisect_right
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from scrapy_stormlike.core.policy.positions import QueuePositions
from scrapy_stormlike.core.policy.transitions import Schedule, Transitions, opening_state
from scrapy_stormlike.model import Status, UrlRecord, Visit
from scrapy_stormlike.sinks.indexers.changes import PageOutput, judge
from scrapy_stormlike.sinks.indexers.mapping import FieldMapping

HOUR = 3_600_000
DAY = 24 * HOUR
# Each kind of page: its share of the site, and its mean time between changes.
KINDS = {
    "hourly": (0.02, HOUR),
    "daily": (0.08, DAY),
    "weekly": (0.20, 7 * DAY),
    "monthly": (0.30, 30 * DAY),
    "yearly": (0.40, 365 * DAY),
}
SCHEDULES = {
    "adaptive, defaults": {},
    "adaptive, 12 h to 3 d": {"ADAPTIVE_MIN_INTERVAL": "12h", "ADAPTIVE_MAX_INTERVAL": "3d"},
}


@dataclass
class Page:
    kind: str
    found: int
    changes: list[float]


@dataclass
class Result:
    fetches: int = 0
    changes_seen: int = 0
    freshness: float = 0.0


def make_site(size: int, end: int) -> list[Page]:
    dice = random.Random(1)
    pages = []
    for kind, (share, gap) in KINDS.items():
        for _ in range(max(1, round(size * share))):
            changes = [-60.0 * DAY]
            while changes[-1] < end:
                changes.append(changes[-1] + dice.expovariate(1 / gap))
            pages.append(Page(kind, dice.randrange(DAY), changes))
    return pages


def follow(page: Page, settings: dict[str, Any], start: int, end: int) -> Result:
    """Fetch one page whenever it is due, and measure from `start` to `end`."""
    mapping, transitions = FieldMapping(settings), Transitions(settings)
    row, result, now = UrlRecord("0" * 32, "site.test", "http://site.test/"), Result(), page.found
    schedule = Schedule(1, 0, True, QueuePositions(0, 0), lambda: now)
    while now < end:
        version = bisect_right(page.changes, now)
        visit = Visit(row.url, *opening_state(row), row, status=Status.FETCHED, http_status=200)
        output = PageOutput(row.url, row.key)
        output.add(mapping.page(row.url, f"version {version}", {}, {}))
        judge(visit, output, mapping.layout)
        row = transitions.concluded(visit, schedule)
        assert row.due is not None
        current_for = min(row.due, page.changes[version], end) - max(now, start)
        result.freshness += max(current_for, 0) / (end - start)
        if now >= start:
            result.fetches += 1
            result.changes_seen += bool(visit.changed)
        now = row.due
    return result


def crawl(site: list[Page], start: int, end: int, **settings: Any) -> list[Result]:
    named = {f"STORMLIKE_{name}": value for name, value in settings.items()}
    return [follow(page, named, start, end) for page in site]


def describe(name: str, site: list[Page], results: list[Result]) -> str:
    by_kind = [
        fmean(r.freshness for page, r in zip(site, results, strict=True) if page.kind == kind)
        for kind in KINDS
    ]
    shares = [fmean(result.freshness for result in results), *by_kind]
    counts = [sum(r.fetches for r in results), sum(r.changes_seen for r in results)]
    cells = [f"{count:,}" for count in counts] + [f"{share:.1%}" for share in shares]
    return f"{name:<22}" + "".join(f"{cell:>9}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pages", type=int, default=2000)
    parser.add_argument("--days", type=int, default=30, help="how long to measure")
    parser.add_argument("--warm-up", type=int, default=1, help="days of crawling before that")
    args = parser.parse_args()
    start, end = args.warm_up * DAY, (args.warm_up + args.days) * DAY
    site = make_site(args.pages, end)
    print(" " * 22 + "".join(f"{x:>9}" for x in ["fetches", "changes", "fresh", *KINDS]))
    for name, settings in SCHEDULES.items():
        adaptive = crawl(site, start, end, ADAPTIVE=True, **settings)
        interval = (end - start) * len(site) / sum(result.fetches for result in adaptive)
        # Spread over a whole interval, the pages' fetches add up to the same number.
        dice = random.Random(2)
        spread = [Page(p.kind, start - dice.randrange(int(interval)), p.changes) for p in site]
        fixed = crawl(spread, start, end, FETCH_INTERVAL=interval / 1000)
        print(describe(name, site, adaptive))
        print(describe(f"fixed, {interval / HOUR:.0f} h apart", site, fixed))


if __name__ == "__main__":
    main()
