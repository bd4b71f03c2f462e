"""The words that every layer shares."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias, TypedDict, cast

Metadata: TypeAlias = dict[str, list[str]]


SOFT_404 = "soft 404"
ORPHAN = "no longer linked"
"""Causes for which a page counts as gone, whatever its HTTP status."""


class Status(StrEnum):
    """What last happened to a URL."""

    DISCOVERED = "DISCOVERED"
    """It is known, and has not been fetched."""
    FETCHED = "FETCHED"
    """It answered 2xx or 304."""
    FETCH_ERROR = "FETCH_ERROR"
    """Its fetch failed in a way that may pass, so it is tried again soon."""
    REDIRECTION = "REDIRECTION"
    """It leads to another URL."""
    ERROR = "ERROR"
    """It is gone, was refused by a rule, could not be read, or has failed too often."""


def first(metadata: Mapping[str, list[str]], *keys: str) -> str | None:
    """The first value that is not blank, trying each key in turn."""
    for key in keys:
        values = metadata.get(key)
        if values and values[0].strip():
            return values[0]
    return None


def flag(metadata: Mapping[str, list[str]], key: str) -> bool:
    values = metadata.get(key)
    return values[0].strip().lower() == "true" if values else False


def to_metadata(given: Mapping[str, Any]) -> Metadata:
    """Metadata from what users write, where a lone value may stand for a list."""

    def text(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {
        str(key): [text(v) for v in (value if isinstance(value, list | tuple) else [value])]
        for key, value in given.items()
        if value is not None
    }


def iso(epoch_ms: int) -> str:
    """A time as StormCrawler writes it: `2031-03-04T05:06:07.089Z`."""
    seconds, millis = divmod(epoch_ms, 1000)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{millis:03d}Z"


class UrlState(TypedDict, total=False):
    """What components keep of a URL between visits. It is stored as JSON under these names, so a
    change of name or meaning needs a step in `stores/migrations.py`. Times are epoch ms."""

    seed: bool  # The user gave this URL.
    given: list[str]  # The metadata keys that the user set on it.
    found: int  # When it was queued.
    via: list[str]  # The URLs that redirected to it.
    detour: bool  # A temporary redirect led to it.
    nearer: bool  # It is due because a shorter way to it was found, which may let more links in.
    lastmod: int  # The newest date that a sitemap gave.
    requisite: int  # A page needs it in order to be shown, nested this deeply.
    requisite_only: bool  # It is no page of the crawl.
    archive: str  # A digest of the name of the archive that it was last a requisite for.
    asset: bool  # It came with a type that could give no document.
    listed: bool  # A sitemap lists it or a canonical names it, so its shape does not count.
    suspect: str  # The `shapes.Kind` of junk that its link looked like.
    guess: bool  # Nothing links to it: it is a link without what may be a session id.
    trail: list[list[str]]  # The fruitless pages that led to it: a `junk.Trail`.
    rule: str  # The learnt rule that set it aside.

    once: bool  # The clock never repeats it.
    local: bool  # Its request lives in a worker's memory only.
    turn: str  # It is sent again when it is yielded under another turn.
    again: int  # It is sent again when it is yielded after this time.
    worker: str  # Who holds a `local` request, or whose sinks held the last visit's items back.
    yielded: list[Any]  # The key of the page that last yielded it, its `parses` then, and the run.
    resume: dict[str, Any]  # The state of a visit that was handed back.
    part: str  # For a sub-document or a file, which is never queued, the URL of its page.
    file: bool  # It is a download that bypassed the scheduler, and failed.

    at: int  # When it was last visited.
    changed: int  # When a visit last found something new, unless that was the last visit.
    checksum: int  # Of its last body, where nothing else compares its content.
    run: int  # In which run the last visit was.
    http: int  # With which HTTP status.
    visits: int  # How often it was visited.
    parses: int  # How often the page reached its callback.
    errors: int  # Failed visits in a row.
    good: bool  # It was once fetched well.
    lookalike: bool  # It is a real page that is worded like a challenge.
    damaged: bool  # It has never arrived whole.
    interval: float  # The adaptive interval, in seconds.
    changes: list[Any]  # What its visits have shown of its change rate: a `rates.History`.
    cut: dict[str, Any]  # Under which `limits` the page was last cut, and `why`.

    opt_outs: list[str]  # How it opts out of text mining.

    validators: dict[str, str | None]  # What a conditional request sends.
    read: list[Any]  # Under which rules the page was last read, and its 304s since.
    content: list[Any]  # The index's layout, the page's signature, and whether it was blank.
    index: list[Any]  # That layout, and then one entry for each document that the index has.
    fruitless: list[Any]  # If it gave nothing, its `shapes.Kind` and a hash of its words.
    view_of: list[str]  # Why it has no document, and the page that makes one needless.
    group: str  # Names the pages that say the same as this one.
    duplicate_of: str  # The URL of the one among them that had the document at its last visit.
    look: list[Any]  # The outline of its text, by which a block page is told from it.
    links: str  # Short hashes of the URLs that it leads to.
    unlinked: list[int]  # The last complete run in which no link led to it, and how many in a row.
    orphan: bool  # Those were too many, so it is not fetched until a link leads to it again.
    warc: list[Any]  # The capture to which a revisit record refers.
    items_read: int  # When a visit last showed all the page's items.


def without(state: UrlState, *names: str) -> UrlState:
    return cast("UrlState", {name: value for name, value in state.items() if name not in names})


@dataclass(slots=True)
class UrlRecord:
    """One URL, or one stored request, in a status store."""

    key: str
    """32 lower-case hex digits."""
    host: str
    """The politeness queue: a host, domain, address or download slot. It never changes."""
    url: str
    status: Status = Status.DISCOVERED
    due: int | None = None
    """Epoch milliseconds, or None for never. A negative number is a place in the host's queue:
    such a row is due whatever the time. Always within ±2**53, so a double holds it."""
    cause: str = ""
    """Why it failed or was set aside, in a few words that many rows share."""
    metadata: Metadata = field(default_factory=dict)
    request: str | None = None
    """An own spider's request, as tagged JSON."""
    private: UrlState = field(default_factory=UrlState)
    version: Any = field(default=None, compare=False)
    """Set by the store on reading, and meaningful to it alone."""

    @property
    def is_link(self) -> bool:
        """Whether it is a plain URL, as `StormSpider` stores them, and no spider's request."""
        return self.request is None and "local" not in self.private


@dataclass(slots=True)
class Outlink:
    """An absolute URL found on a page, with the metadata that is its own."""

    url: str
    metadata: Metadata = field(default_factory=dict)


class Cut(NamedTuple):
    """Why a part of a page was left out."""

    cause: str
    message: str
    allowed: bool = False
    """Whether what is left stands for the page, as under a limit that the user chose."""


@dataclass(slots=True, eq=False)
class Visit:
    """One attempt at a URL, retries included, from leaving the queue to its stored outcome.

    Components note what they learn here. Changes count until the sinks have been flushed.
    """

    url: str
    metadata: Metadata = field(default_factory=dict)
    private: UrlState = field(default_factory=UrlState)
    """Starts as a shallow copy of `UrlRecord.private`, and is stored with the outcome."""
    row: UrlRecord | None = None
    """The row as it was read. None under another scheduler, where nothing is stored."""
    lease: int = 0
    """Changes whenever this worker takes the host anew: another may have had it meanwhile."""
    queued_at: float = 0.0
    """When it entered this worker's buffer, by `time.monotonic`."""
    status: Status | None = None
    http_status: int | None = None
    cause: str = ""
    recheck: bool = False
    """Whether an ERROR may mend itself, and so is looked at again."""
    changed: bool | None = None
    """Whether the content differs from the last fetch. None if there is nothing to compare."""
    checksum: int | None = None
    """Of the body, if a later run may fetch it again."""
    links: list[Outlink] = field(default_factory=list)
    """Links learnt beside the page, such as robots.txt's sitemaps. `StormSpider` follows them."""
    page: Any = None
    """The `parsing.Page`, once parsed. Dropped when the visit's links have been taken."""
    cuts: list[Cut] = field(default_factory=list)
    requisites: dict[str, int] = field(default_factory=dict)
    """What an archive needs beside it, each URL with how much deeper that is nested."""
    junk: str = ""
    """Why its page gets no document, in the index or the feeds. Set it ahead of the index."""
    withheld: bool = False
    """Its document is kept out of the feeds, which have that content already."""

    @property
    def failing_cut(self) -> Cut | None:
        """The cut for which the visit fails, and what is left of its page is no document."""
        return next((cut for cut in self.cuts if not cut.allowed), None) if self.cuts else None

    def fail(
        self, cause: str, message: str = "", *, source: str = "", recheck: bool = False
    ) -> None:
        """End as ERROR."""
        self.status, self.cause, self.recheck = Status.ERROR, cause, recheck
        if message:
            self.metadata["error.message"] = [message[:500]]
        if source:
            self.metadata["error.source"] = [source]


class ReadyMade:
    """Marks `StormSpider`, for the layers below it."""

    seeds: str | Iterable[str]
    _sources: list[str]
    _note_failure: Callable[..., None]
