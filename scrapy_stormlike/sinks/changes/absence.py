"""Whether an item that a complete run did not give is gone. These functions block."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import Final
from urllib.parse import urlsplit

from scrapy_stormlike.core.policy.transitions import GONE
from scrapy_stormlike.model import Status, UrlRecord, first
from scrapy_stormlike.sinks.changes.history import History, Sighting
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.urls import url_key

READ: Final = "items_read"
"""In `UrlRecord.private`: the `Sighting.at` of the last visit that showed all its items."""

MOST_FAILURES = 20_000
_LONGEST_REDIRECT = 5


class Verdict(Enum):
    GONE = "gone"
    STANDS = "not read again"
    FAILED = "its page, or one that led to it, failed"
    UNSURE = "a page failed that may have led to it"
    DOUBTED = "it may be on a page that failed"
    """Unlike the others, this holds an item back for only a few runs."""


@dataclass(slots=True)
class Failure:
    url: str
    parent: str | None
    not_found: bool
    is_start: bool
    since: int = 0
    """The start of the first run in a row in which it failed."""
    items: int = 0
    leads_on: bool = False

    @property
    def is_list(self) -> bool:
        return self.leads_on or self.items > 1


def find_failures(pages: Store, started: int) -> dict[str, Failure]:
    """By URL key, the pages that failed or were left out, up to one over `MOST_FAILURES`."""

    def failed() -> Iterator[UrlRecord]:
        for status in (Status.FETCH_ERROR, Status.ERROR, Status.DISCOVERED):
            for row in pages.scan(status=status):
                is_dead_link = _not_found(row) and "good" not in row.private
                if not (is_dead_link and row.private.get("at", started) < started):
                    yield row

    def note(row: UrlRecord, not_found: bool) -> None:
        key, path = url_key(row.url), row.metadata.get("url.path")
        # Requests that differ in their body alone share a URL.
        if key not in failures or not not_found:
            is_start = "seed" in row.private
            failures[key] = Failure(row.url, path[-1] if path else None, not_found, is_start)

    failures: dict[str, Failure] = {}
    for row in failed():
        note(row, _not_found(row))
        if len(failures) > MOST_FAILURES:
            return failures
    known = 0
    for _ in range(_LONGEST_REDIRECT):
        if known == len(failures):
            break
        known = len(failures)
        for row in pages.scan(status=Status.REDIRECTION):
            if target := failures.get(url_key(first(row.metadata, "_redirTo") or "")):
                note(row, target.not_found)
                if len(failures) > MOST_FAILURES:
                    return failures
    return failures


def _not_found(row: UrlRecord) -> bool:
    return row.private.get("http") in GONE


def _parts(url: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return url, (), ()
    return parts.netloc, tuple(parts.path.split("/")), tuple(sorted(parts.query.split("&")))


def _twins(url: str) -> Iterator[Hashable]:
    """URLs that share one of these may be one page with another token."""
    host, path, query = _parts(url)
    for n in islice(range(len(path)), 1, 20):
        yield hash((host, path[:n], None, path[n + 1 :], query))
    for n in islice(range(len(query)), 20):
        yield hash((host, path, query[:n], query[n].partition("=")[0], query[n + 1 :]))
    # With several tokens, short numbers still tell pages apart.
    pairs = (pair.partition("=") for pair in query)
    yield hash((host, path, *((k, v) for k, _, v in pairs if v.isdigit() and len(v) < 7)))


def _kin(url: str) -> Iterator[Hashable]:
    """URLs that share one of these are of a kind."""
    host, path, query = _parts(url)
    yield hash((host, path))
    yield hash((host, len(path), query))


class Absences:
    """Judges sightings from before the run by following their trails back from the page."""

    def __init__(
        self,
        failures: dict[str, Failure],
        get_pages: Callable[[Collection[str]], Mapping[str, UrlRecord]],
        started: int,
        *,
        start_lost_items: bool = False,
        hidden_rows: bool = False,
    ) -> None:
        self._failures, self._get_pages, self._started = failures, get_pages, started
        self._start_lost_items = start_lost_items
        self._hidden_rows = hidden_rows
        """A page that was not due or not modified may have a row that its URL does not find."""
        self._stirred = False
        """Items came or moved, so that others may have been pushed to the next page."""
        self._last_suspect = 0
        """The latest `since` of the failures that may lead to other pages."""
        # These give the latest `since` of the failures that have a mark.
        self._twins: Counter[Hashable] = Counter()
        self._dead_twins: Counter[Hashable] = Counter()
        self._kin: Counter[Hashable] = Counter()
        self._lists: Counter[Hashable] = Counter()
        self._sequels: Counter[Hashable] = Counter()
        """Pages that gave one item, and now lead to a new page that failed."""

    def survey(self, histories: Iterable[History]) -> None:
        """Learn what the failed pages gave before. Call it first."""
        failures = self._failures
        given = dict.fromkeys((failure.parent for failure in failures.values()), 0)
        for history in histories if failures else ():
            for sighting in history.sightings:
                self._stirred |= sighting.is_news and (
                    history.reported is None
                    or any(other.page != sighting.page for other in history.sightings)
                )
                if sighting.trail and sighting.trail[-1] in given:
                    given[sighting.trail[-1]] += 1
                for steps, url in enumerate(reversed(sighting.trail)):
                    if url and (failure := failures.get(url_key(url))):
                        is_own = steps <= sighting.redirects
                        failure.items += is_own
                        failure.leads_on |= not is_own or sighting.trail[0] is None
        for failure in failures.values():
            self._index(failure, is_sequel=given[failure.parent] == 1)

    def _index(self, failure: Failure, *, is_sequel: bool) -> None:
        def mark(index: Counter[Hashable], marks: Iterable[Hashable]) -> None:
            for one in marks:
                index[one] = max(index[one], failure.since)

        if not failure.items and not failure.leads_on:
            mark(self._dead_twins if failure.not_found else self._twins, _twins(failure.url))
            if not failure.not_found:
                mark(self._kin, _kin(failure.url))
                mark(self._sequels, [failure.parent] if is_sequel else [])
        if failure.is_list and not failure.not_found:
            mark(self._lists, [failure.parent, *_twins(failure.url)])
        if failure.is_list or not (failure.items or failure.not_found):
            self._last_suspect = max(self._last_suspect, failure.since)

    def judge(self, sightings: list[Sighting]) -> list[Verdict]:
        own = self._get_pages({s.page for s in sightings if s.page})
        pages = {key: row for key, row in own.items() if not self._is_spent(row)}
        urls = {url for s in sightings if s.page not in pages for url in s.trail if url}
        pages |= self._get_pages({url_key(url) for url in urls})
        return [self._verdict(sighting, pages) for sighting in sightings]

    def _is_spent(self, row: UrlRecord) -> bool:
        """Whether only its parent can send it again, as for a POST, and this run's did not."""
        private = row.private
        is_old = max(private.get("at", 0), private.get(READ, 0)) < self._started
        return bool(is_old and row.due is None and "once" in private and "local" not in private)

    def is_clean_since(self, at: int) -> bool:
        """Whether no page has begun to fail since then, but for dead links."""
        return all(f.not_found or f.since <= at for f in self._failures.values())

    def _verdict(self, sighting: Sighting, pages: Mapping[str, UrlRecord]) -> Verdict:
        if not sighting.page:
            return Verdict.FAILED if self._start_lost_items else Verdict.GONE
        unreached: list[str | None] = []
        for steps, url in enumerate(reversed(sighting.trail)):
            key, is_own = url_key(url) if url else "", steps <= sighting.redirects
            row = pages.get(key if steps else sighting.page)
            failure = self._failures.get(key)
            if failure and not steps and row and row.status is Status.FETCHED:
                # Another request to this URL failed. That matters if it may be the page's retry.
                is_retry = failure.parent in {url, None} and failure.since > sighting.at
                failure = failure if is_retry and not failure.not_found else None
            if failure is not None:
                if not failure.not_found or (failure.is_start and failure.is_list):
                    return Verdict.FAILED
                return Verdict.GONE if is_own else Verdict.DOUBTED
            if row is not None:
                if is_own and _not_found(row):
                    return Verdict.GONE
                if row.status not in {Status.FETCHED, Status.REDIRECTION}:
                    return Verdict.FAILED
                if row.private.get(READ, 0) <= sighting.at:
                    return Verdict.STANDS
                return self._unlisted(sighting, unreached)
            unreached.append(url)
        return Verdict.STANDS if self._hidden_rows else self._unlisted(sighting, unreached)

    def _unlisted(self, sighting: Sighting, unreached: list[str | None]) -> Verdict:
        """Nothing on the trail failed. But a page that failed may have taken a step's place."""
        at = sighting.at
        if unreached and len(self._failures) > MOST_FAILURES:
            return Verdict.UNSURE
        if None in unreached and self._last_suspect > at:
            return Verdict.UNSURE
        doubt = self._sequels[sighting.trail[-1]] > at
        for steps, url in enumerate(filter(None, unreached) if self._failures else ()):
            twins = list(_twins(url))
            since = max(self._twins[mark] for mark in twins)
            if since >= self._started:  # A URL that fails twice holds no token of the run.
                return Verdict.UNSURE
            doubt |= since > at or any(self._kin[mark] > at for mark in _kin(url))
            doubt |= steps > sighting.redirects and any(
                self._dead_twins[mark] > at for mark in twins
            )
        if self._stirred and self._lists:
            for url in filter(None, sighting.trail[-2:]):
                doubt |= any(self._lists[mark] > at for mark in (url, *_twins(url)))
        return Verdict.DOUBTED if doubt else Verdict.GONE
