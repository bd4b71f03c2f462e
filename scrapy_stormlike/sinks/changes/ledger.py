"""Items' histories as rows of a store. These functions block, and may be repeated.

A row's `due` is `_UNSENT` while it holds a line for the feed, a time while it has news for the next
report, and otherwise None. So neither kind needs a scan.
"""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from scrapy_stormlike.core.frontier.records import Worker
from scrapy_stormlike.core.frontier.writes import modify
from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.sinks.changes import feed
from scrapy_stormlike.sinks.changes.absence import Absences, Failure, Verdict
from scrapy_stormlike.sinks.changes.history import History, Sighting
from scrapy_stormlike.sinks.changes.items import comparable
from scrapy_stormlike.stores.base import Store, Window
from scrapy_stormlike.utils.batching import batches
from scrapy_stormlike.utils.urls import digest, redact

logger = logging.getLogger(__name__)

BATCH = 500
DOUBTED_RUNS = 2

_HOST = "items"
_UNSENT = -1
_RUNS, _FIELDS, _FAILURES, _APPEND, _REPORTER = "runs", "fields", "failures", "append", "reporter"
_RUNS_KEPT = 20
_LOCK_MS = 60_000
_EXAMPLES = 5


class Scraped(NamedTuple):
    key: Any
    item: str
    sighting: Sighting


@dataclass
class Tally:
    """What a report merged or held back."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, cause: str, history: History, count: int = 1) -> None:
        self.counts[cause] += count
        if len(examples := self.examples.setdefault(cause, [])) < _EXAMPLES:
            pages = {s.trail[-1] or "" if s.trail else "start()" for s in history.sightings}
            examples.append(redact(f"{history.key!r:.80} ({', '.join(sorted(pages)[:2])})"))


def _stored(row: UrlRecord, history: History) -> UrlRecord:
    news = [s.at for s in history.sightings if s.is_news]
    # A page that is read often must not put its report off.
    due = row.due if news and row.due not in {None, _UNSENT} else min(news, default=None)
    return replace(row, due=_UNSENT if history.unsent else due, private=history.dump())


class Ledger:
    """One worker's access to the items of a crawl. Call `join` first."""

    def __init__(self, fields: Sequence[str], run: str) -> None:
        self._fields, self._run = sorted(fields), run
        self._order = [list(fields).index(name) for name in self._fields]
        self._me = Worker.of_this_process()
        self.started = 0

    def join(self, store: Store) -> None:
        """Learn when the run started."""
        self.started = self.note(store)["started"]
        if (last := store.get_value(_FIELDS)[0]) not in (None, self._fields):
            logger.warning(
                "STORMLIKE_ITEM_KEY was %s and is now %s, so the comparison starts over: every "
                "item is new, and none of the earlier ones is reported as gone.",
                last,
                self._fields,
            )
        store.put_values({_FIELDS: self._fields})

    def note(self, store: Store, facts: Collection[str] = ()) -> dict[str, Any]:
        """Add to what the run's workers have noted, and return it all."""
        while True:
            runs, version = store.get_value(_RUNS, {})
            ours: dict[str, Any] = runs.pop(self._run, None) or {}
            ours.setdefault("started", self.started or store.now())
            ours |= dict.fromkeys(facts, True)
            latest = sorted(runs.items(), key=lambda run: run[1]["started"])[-_RUNS_KEPT:]
            if store.swap_value(_RUNS, {**dict(latest), self._run: ours}, version):
                return ours

    def record(self, store: Store, scraped: Iterable[Scraped]) -> None:
        by_row: dict[str, list[Scraped]] = {}
        for one in scraped:
            key = [one.key[n] for n in self._order] if len(self._order) > 1 else one.key
            by_row.setdefault(digest(*self._fields, comparable(key)), []).append(one)

        def updated(row: UrlRecord) -> UrlRecord:
            ours = by_row[row.key]
            history = History.load(row.private) if row.private else History(None, self._fields)
            history.key = ours[0].key
            for one in ours:
                history.add(one.sighting, one.item)
            return _stored(row, history)

        keys = set(by_row)
        while keys:
            known = store.get(keys)
            new = [
                UrlRecord(key, _HOST, f"item:{key}", Status.FETCHED) for key in keys - known.keys()
            ]
            keys = store.add([updated(row) for row in new]) if new else set()
            keys |= store.update([updated(row) for row in known.values()]) if known else set()

    def lock(self, store: Store) -> bool:
        """Become the crawl's one reporter, unless another is alive."""
        holder, version = store.get_value(_REPORTER)
        now = store.now()
        if holder and holder["name"] != self._me.name:
            other = Worker.load(holder)
            if other.expires + store.clock_margin > now and not other.has_exited():
                return False
        return store.swap_value(
            _REPORTER, asdict(replace(self._me, expires=now + _LOCK_MS)), version
        )

    def keep_lock(self, store: Store) -> None:
        if not self.lock(store):
            raise StorageError("another worker has taken over the report of what changed")

    def unlock(self, store: Store) -> None:
        holder, version = store.get_value(_REPORTER)
        if holder and holder["name"] == self._me.name:
            store.swap_value(_REPORTER, {}, version)

    def date_failures(self, store: Store, failures: Mapping[str, Failure]) -> None:
        """Set each one's `since`, and remember them in place of the last run's."""
        last = store.get_value(_FAILURES, {})[0]
        for key, failure in failures.items():
            failure.since = last.get(key, self.started)
        store.put_values({_FAILURES: {key: failure.since for key, failure in failures.items()}})

    def settle_news(self, store: Store, until: int, *, continuous: bool) -> None:
        """Decide on the items that had news by then, without reading the others."""

        def settled(row: UrlRecord) -> UrlRecord:
            history = History.load(row.private)
            history.settle(history.current(), (row.due or 0) if continuous else self.started)
            return _stored(row, history)

        while rows := store.read([Window(_HOST, until, BATCH, after=(0, ""))])[0]:
            self.keep_lock(store)
            store.update([settled(row) for row in rows])

    def settle_all(self, store: Store, absences: Absences | None, *, is_batch: bool) -> Tally:
        """Decide on every item. Without `absences`, none is gone."""
        if absences is not None:
            absences.survey(History.load(row.private) for row in self._scan(store))
        tally = Tally()
        for rows in batches(self._scan(store), BATCH):
            counted = tally
            while rows:
                conflicts = self._settle(store, rows, absences, is_batch, counted)
                rows, counted = list(store.get(conflicts).values()) if conflicts else [], Tally()
        return tally

    def _scan(self, store: Store) -> Iterable[UrlRecord]:
        for rows in batches(store.scan(), BATCH):
            self.keep_lock(store)
            yield from rows

    def _settle(
        self,
        store: Store,
        rows: list[UrlRecord],
        absences: Absences | None,
        is_batch: bool,
        tally: Tally,
    ) -> set[str]:
        histories = [(row, History.load(row.private)) for row in rows if row.due != _UNSENT]
        missed = [s for _, history in histories for s in history.current() if s.at < self.started]
        verdicts = absences.judge(missed) if absences and missed else [Verdict.STANDS] * len(missed)
        by_id = dict(zip(map(id, missed), verdicts, strict=True))
        changed, emptied = [], []
        for row, history in histories:
            if history.fields != self._fields:
                emptied += [row.key] if absences else []
                continue
            standing, held = self._standing(history, lambda s: by_id.get(id(s)))
            if not standing and history.crowded and absences:
                if is_batch and absences.is_clean_since(history.crowded):
                    history.crowded = 0
                else:
                    standing, held = history.current(), "it was on too many pages to follow"
            if (seen := sum(s.times for s in standing if s.at >= self.started)) > 1:
                tally.add("repeated item key", history, seen - 1)
            elif not seen and held:
                tally.add(f"item missing, but {held}", history)
            history.settle(standing, self.started)
            if not history.sightings and not history.unsent:
                emptied.append(row.key)
            elif (new := _stored(row, history)) != row:
                changed.append(new)
        if emptied:
            self._delete(store, [row for row in rows if row.key in emptied])
        return store.update(changed) if changed else set()

    def _standing(
        self, history: History, verdict_on: Callable[[Sighting], Verdict | None]
    ) -> tuple[list[Sighting], str]:
        """The sightings that are not gone, and why one is held back."""
        standing, held = [], ""
        for sighting in history.current():
            verdict = verdict_on(sighting)
            if verdict is Verdict.DOUBTED and self.started not in sighting.doubted:
                if len(sighting.doubted) >= DOUBTED_RUNS:
                    continue
                sighting = replace(sighting, doubted=[*sighting.doubted, self.started])
            if verdict is not Verdict.GONE:
                standing.append(sighting)
                if verdict is not None and verdict is not Verdict.STANDS:
                    held = verdict.value
        return standing, held

    @staticmethod
    def _delete(store: Store, rows: Sequence[UrlRecord]) -> None:
        """Spare those that an overlapping run has written since they were read."""
        current = store.get([row.key for row in rows])
        store.delete([row.key for row in rows if current.get(row.key) == row])

    def send(self, store: Store, path: Path | None) -> dict[str, dict[str, Any]]:
        """Get the next lines into the feed, once. They come again until `mark_sent` has them."""
        self.keep_lock(store)
        rows = store.read([Window(_HOST, _UNSENT, BATCH)])[0]
        lines = {row.key: str(row.private.get("unsent")) for row in rows}
        last = store.get_value(_APPEND)[0]
        # An append that was cut short is finished in its own file. Its lines are still the first.
        begun = {key: lines[key] for key in last["keys"] if key in lines} if last else {}
        if begun and (old := Path(last["path"])).exists():
            lines = begun
            feed.append(old, feed.unwritten(old, last["offset"], lines.values()))
        elif lines and path is not None:
            append = {"path": str(path), "offset": feed.size(path), "keys": list(lines)}
            store.put_values({_APPEND: append})
            feed.append(path, lines.values())
        elif last:
            store.delete_values([_APPEND])
        return {key: json.loads(line) for key, line in lines.items()}

    def mark_sent(self, store: Store, keys: Collection[str]) -> None:
        def sent(row: UrlRecord) -> UrlRecord:
            return _stored(row, replace(History.load(row.private), unsent=None))

        if gone := [row for row in modify(store, keys, sent) if not row.private.get("sightings")]:
            self._delete(store, gone)
        store.delete_values([_APPEND])
