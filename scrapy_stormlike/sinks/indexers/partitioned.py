"""What the search engines share: an index for each suffix, created when first written to."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.indexing import INDEX_PIPELINE
from scrapy_stormlike.sinks.indexers.base import REFS_AT_ONCE, Entry, Fields, Indexer, Ref
from scrapy_stormlike.sinks.indexers.spellings import other_spellings
from scrapy_stormlike.stores.clients.endpoint import Rejected
from scrapy_stormlike.utils.batching import batches

MAX_INDICES = 200
"""Crawled text must not be able to fill a cluster with them."""
_SPELLINGS_FIELD = "stormlike_spellings"


class PartitionedIndexer(Indexer):
    name: str

    def __init__(self, url: str, settings: Source) -> None:
        super().__init__(url, settings)
        self.pipeline = INDEX_PIPELINE(settings)
        self._ready: set[str] = set()

    @abstractmethod
    def indices(self) -> list[str]:
        """Those that exist, of the main index and of the ones made for its suffixes."""

    @abstractmethod
    def set_up(self, index: str) -> bool:
        """Create or adopt an index. False if one with a suffix is someone else's."""

    @abstractmethod
    def marks_in(self, index: str, refs: Sequence[Ref]) -> dict[Ref, str] | None:
        """None if there is no such index."""

    @abstractmethod
    def write_to(self, index: str, entries: Sequence[Entry]) -> dict[Ref, str]:
        """May raise `Rejected` with 400 or 413 if any one entry is bad or large."""

    @abstractmethod
    def set_marks_in(self, index: str, marks: Mapping[Ref, str]) -> None: ...

    @abstractmethod
    def delete_from(self, index: str, refs: Sequence[Ref]) -> None: ...

    def exists(self) -> bool:
        return bool(self.indices())

    def prepare(self) -> None:
        self.set_up(self.name)
        self._ready = {self.name}

    def marks(self, refs: Collection[Ref]) -> dict[Ref, str]:
        marks: dict[Ref, str] = {}
        groups = list(self._by_index(refs))
        if {index for index, _ in groups} - self._ready - {self.name}:
            self._ready |= set(self.indices()) - {self.name}
        for index, some in groups:
            if index != self.name and index not in self._ready:
                continue  # It is missing, or someone else's.
            if (found := self.marks_in(index, some)) is None:
                self._ready.discard(index)
            marks |= found or {}
        return marks

    def write(self, entries: Sequence[Entry]) -> dict[Ref, str]:
        by_ref = {entry.ref: self._with_spellings(entry) for entry in entries}
        refusals: dict[Ref, str] = {}
        for index, refs in self._by_index(by_ref):
            if reason := self._make_ready(index):
                refusals |= dict.fromkeys(refs, reason)
            else:
                refusals |= self._write_or_split(index, [by_ref[ref] for ref in refs])
        return refusals

    def _with_spellings(self, entry: Entry) -> Entry:
        spellings = other_spellings(*self.searchable(entry.fields)[1:])
        if not spellings:
            return entry
        return entry._replace(fields=entry.fields | {_SPELLINGS_FIELD: spellings})

    def scan(self) -> Iterator[Fields]:
        return map(_without_spellings, super().scan())

    def searchable(self, fields: Fields) -> tuple[str, str, str, str]:
        return super().searchable(_without_spellings(fields))

    def set_marks(self, marks: Mapping[Ref, str]) -> None:
        for index, refs in self._by_index(marks):
            self.set_marks_in(index, {ref: marks[ref] for ref in refs})

    def delete(self, refs: Collection[Ref]) -> None:
        for index, some in self._by_index(refs):
            self.delete_from(index, some)

    def _by_index(self, refs: Iterable[Ref]) -> Iterator[tuple[str, list[Ref]]]:
        groups = defaultdict(list)
        for ref in refs:
            groups[f"{self.name}-{ref.suffix}" if ref.suffix else self.name].append(ref)
        for index, group in groups.items():
            yield from ((index, some) for some in batches(group, REFS_AT_ONCE))

    def _make_ready(self, index: str) -> str | None:
        """Why the index cannot be written to, if so."""
        if index in self._ready:
            return None
        existing = self.indices()
        if index != self.name and index not in existing and len(existing) >= MAX_INDICES:
            return f"{index} would be more than {MAX_INDICES} indices."
        if not self.set_up(index):
            return f"{index} exists, and is not a part of {self.name}."
        self._ready.add(index)
        return None

    def _write_or_split(self, index: str, entries: Sequence[Entry]) -> dict[Ref, str]:
        try:
            return self.write_to(index, entries)
        except Rejected as error:
            if error.status not in {400, 413}:
                raise
            if len(entries) == 1:
                return {entries[0].ref: str(error)}
        half = len(entries) // 2
        first, second = entries[:half], entries[half:]
        return self._write_or_split(index, first) | self._write_or_split(index, second)


def _without_spellings(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name != _SPELLINGS_FIELD}
