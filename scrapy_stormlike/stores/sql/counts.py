"""A crawl's totals, kept up to date so that nobody has to count rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from scrapy_stormlike.model import Status
from scrapy_stormlike.stores.base import Summary
from scrapy_stormlike.stores.clients.database import Database
from scrapy_stormlike.stores.encoding import unescape
from scrapy_stormlike.stores.sql.schema import NEVER, hash64

# Each kind of count has its own range of slots. Rows are counted by the second in which they are
# due, and again by periods of seconds, which keeps the sums short.
_RANGE = 2**60
_STATUSES, _CAUSES, _SECONDS, _PERIODS = (kind * _RANGE for kind in range(4))
_PERIOD = 4096


def _second(due: int) -> int:
    """Zero for every place in a queue."""
    return max(due // 1000 + 1, 0)


class CountTable:
    def __init__(self, db: Database, crawl: int) -> None:
        self._db = db
        self._crawl = crawl

    def change(self, changes: Iterable[tuple[str, str, int, int]]) -> None:
        """Apply `(status, cause, due, change)`. All writers share these rows, so do it last."""
        labelled: Counter[tuple[int, str]] = Counter()
        seconds: Counter[int] = Counter()
        for status, cause, due, change in changes:
            labelled[_STATUSES, status] += change
            if cause:
                labelled[_CAUSES, cause] += change
            if due != NEVER:
                seconds[_second(due)] += change
        periods: Counter[int] = Counter()
        for second, change in seconds.items():
            periods[second // _PERIOD] += change
        slots = [(base + hash64(label) % _RANGE, label, n) for (base, label), n in labelled.items()]
        slots += [(_SECONDS + second, "", n) for second, n in seconds.items()]
        slots += [(_PERIODS + period, "", n) for period, n in periods.items()]
        self._db.insert(
            "stormlike_counts",
            ["crawl", "slot", "label", "n"],
            [(self._crawl, slot, label, n) for slot, label, n in sorted(slots) if n],
            key=["crawl", "slot"],
            add=["n"],
        )
        if lowered := [slot for slot, _, n in slots if n < 0]:
            self._db.execute(
                "DELETE FROM stormlike_counts WHERE crawl = ? AND slot IN ? AND n = 0",
                *(self._crawl, lowered),
            )

    def summary(self, at: int) -> Summary:
        second = _second(at)
        period = second // _PERIOD
        select = "SELECT slot, label, n FROM stormlike_counts WHERE crawl = ? AND slot"
        found = self._db.query_many(
            3,
            f"{select} < ? UNION ALL {select} >= ? UNION ALL {select} BETWEEN ? AND ? UNION ALL "
            f"SELECT * FROM ({select} > ? ORDER BY slot LIMIT 1) AS later",
            *(self._crawl, _SECONDS),
            *(self._crawl, _PERIODS),
            *(self._crawl, _SECONDS + period * _PERIOD, _SECONDS + second),
            *(self._crawl, _SECONDS + second),
        )
        kinds: dict[int, dict[int, tuple[str, int]]] = {kind * _RANGE: {} for kind in range(4)}
        for slot, label, n in found:
            kinds[slot - slot % _RANGE][slot % _RANGE] = label, n
        due = sum(n for number, (_, n) in kinds[_PERIODS].items() if number < period)
        due += sum(n for number, (_, n) in kinds[_SECONDS].items() if number <= second)
        later = max(kinds[_SECONDS], default=0)
        return Summary(
            statuses={Status(label): n for label, n in kinds[_STATUSES].values()},
            causes={unescape(label): n for label, n in kinds[_CAUSES].values()},
            due=due,
            scheduled=sum(n for _, n in kinds[_PERIODS].values()) - due,
            next_due=(later - 1) * 1000 if later > second else None,
        )
