"""What the store needs of a search engine: one index of rows, hosts and values."""

from __future__ import annotations

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from scrapy_stormlike.errors import StorageError, Unavailable
from scrapy_stormlike.stores.clients.endpoint import OutOfReach
from scrapy_stormlike.stores.formats import Format

T = TypeVar("T")

PAGE = 1000
MOST_HEADS = 100
OVERWRITE = "overwrite"
"""In place of a version: whatever is stored."""
_READY_SECONDS = 20

WORD_FIELDS = ("id", "kind", "crawl", "queue", "status", "cause", "name", "owner")
NUMBER_FIELDS = ("due", "wanted", "free_at", "since", "parked")

encode = json.JSONEncoder(separators=(",", ":")).encode


def word(text: str) -> str:
    """`text` in a form that every engine indexes as it is. Prefixes stay prefixes."""
    return quote(text, safe="", errors="surrogatepass").replace("~", "%7E")


def unword(indexed: str) -> str:
    return unquote(indexed, errors="surrogatepass")


def once_ready(open_index: Callable[[], T]) -> T:
    """An index that another worker is just creating serves nobody for a moment."""
    deadline = time.monotonic() + _READY_SECONDS
    while True:
        try:
            return open_index()
        except Unavailable as error:
            if isinstance(error, OutOfReach) or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def not_a_store(label: str) -> StorageError:
    return StorageError(f"{label} is not a status store. Choose another name in the URL.")


class Write(NamedTuple):
    id: str
    data: str
    """ASCII JSON, which is all that is read back."""
    fields: dict[str, Any]
    """Words and numbers to search by. None is left out."""
    version: Any
    """The version to replace, None to create, or `OVERWRITE`."""


class Hit(NamedTuple):
    id: str
    data: str
    version: Any
    position: tuple[Any, ...] = ()
    """Its values of the fields that the search sorts by."""


class Bucket(NamedTuple):
    size: int
    due: int | None
    """The earliest."""


@dataclass(frozen=True)
class Query:
    equal: Mapping[str, str]
    among: Mapping[str, Collection[str]] = field(default_factory=dict)
    unless: Mapping[str, Collection[str]] = field(default_factory=dict)
    between: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    """Inclusive. None is no bound, but the field must be there."""
    sort: tuple[str, ...] = ("id",)
    """Ascending, and ending in `id`."""
    after: tuple[Any, ...] | None = None
    limit: int = PAGE
    offset: int = 0
    """Matches to pass over. Not together with `after`."""
    narrowed: bool = False
    """Whether the user's native filter applies."""


class Index(ABC):
    """Reads by id see every finished write. Queries see those made before a `refresh`.

    An index that has been deleted, even if made anew since, raises `StorageError`.
    """

    label: str

    @abstractmethod
    def read_format(self) -> Format: ...

    @abstractmethod
    def write_format(self, new: Format) -> None: ...

    @abstractmethod
    def time(self) -> int:
        """Epoch milliseconds on the server."""

    @abstractmethod
    def get(self, ids: Collection[str]) -> dict[str, Hit]: ...

    @abstractmethod
    def put(self, writes: Sequence[Write]) -> set[str]:
        """Return the ids that were not written, because their version is not the stored one."""

    @abstractmethod
    def delete(self, ids: Collection[str]) -> None: ...

    @abstractmethod
    def delete_matching(self, query: Query) -> None: ...

    @abstractmethod
    def refresh(self) -> None: ...

    @abstractmethod
    def search(self, queries: Sequence[Query]) -> list[list[Hit]]:
        """The first hits of each query. No limit is above `PAGE`."""

    @abstractmethod
    def heads(self, query: Query, by: str) -> dict[str, tuple[int, list[Hit]]]:
        """For each value in `query.among[by]` that has matches, their number and the first hits.

        The query has no `after`, and its limit is at most `MOST_HEADS`.
        """

    @abstractmethod
    def group(self, query: Query, by: str, limit: int = 10_000) -> dict[str, Bucket]:
        """The largest groups of matches that share a value of the field `by`, largest first."""

    @abstractmethod
    def close(self) -> None: ...

    def find(self, query: Query) -> Iterator[list[Hit]]:
        """Every match, in pages of the query's limit."""
        while hits := self.search([query])[0]:
            yield hits
            if len(hits) < query.limit:
                return
            query = replace(query, after=hits[-1].position)

    def first(self, queries: Sequence[Query]) -> list[list[Hit]]:
        """`search`, for limits of any size."""
        found: list[list[Hit]] = [[] for _ in queries]
        unfinished = {n: query for n, query in enumerate(queries) if query.limit > 0}
        while unfinished:
            asked, unfinished = unfinished, {}
            capped = [replace(query, limit=min(query.limit, PAGE)) for query in asked.values()]
            for (n, query), hits in zip(asked.items(), self.search(capped), strict=True):
                found[n] += hits
                if len(hits) == PAGE < query.limit:
                    unfinished[n] = replace(
                        query, after=hits[-1].position, limit=query.limit - PAGE
                    )
        return found
