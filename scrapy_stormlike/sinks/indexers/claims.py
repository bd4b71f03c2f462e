"""Bringing an index in line with what pages say, at the cost of the fewest writes.

Several pages may stand behind one document, as those with one canonical URL do. So a document's
mark lists its pages, the author of its fields first, after a digest of those fields. The index
itself thus tells what needs writing: an emptied one fills again, and a repeat costs no write.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scrapy_stormlike.sinks.indexers.base import Entry, Fields, Indexer, Ref
from scrapy_stormlike.sinks.indexers.mapping import Alternative
from scrapy_stormlike.utils.urls import url_key

_MAX_PAGES = 100


class Mark(NamedTuple):
    digest: str
    pages: tuple[str, ...]

    @classmethod
    def read(cls, text: str) -> Mark:
        digest, *pages = text.split(" ")
        return cls(digest, tuple(pages))

    def __str__(self) -> str:
        return " ".join((self.digest, *self.pages))

    def covers(self, page: str, digest: str) -> bool:
        """Whether the document needs nothing from a page whose fields have this digest."""
        if self.pages[:1] == (page,):
            return self.digest == digest
        return page in self.pages or len(self.pages) >= _MAX_PAGES


@dataclass(slots=True, eq=False)
class Claim:
    """What one page says of one document."""

    ref: Ref
    page: str
    """The page's row key."""
    fields: Fields | None = None
    """None if the page no longer stands behind the document."""
    digest: str = ""
    size: int = 0
    fresh: bool = True
    """The page said something else last time, or nothing."""
    exact: bool = False
    """Only pages that say the same share a document."""
    alternative: Alternative | None = None
    refusal: str | None = field(default=None, init=False)
    moved_from: Ref | None = field(default=None, init=False)
    """What `ref` was, if the claim has taken its alternative."""
    displaced: set[str] = field(default_factory=set, init=False)
    """The pages that stood behind the document, and whose content it no longer holds."""


def _choose_document(claim: Claim, other: Alternative, marks: Mapping[Ref, Mark]) -> None:
    here, there = marks.get(claim.ref), marks.get(other.ref)
    if other.is_own:
        if here is None or here.pages[:1] in {(), (claim.page,)} or here.digest == claim.digest:
            return
    elif there is None or there.pages[:1] in {(), (claim.page,)}:
        return
    elif here is not None and claim.ref.key.endswith("/"):
        return  # Where both twins have a document, only one may give way.
    draft = other.draft()
    if other.is_own or (there is not None and there.digest == draft.digest):
        claim.moved_from, claim.ref, claim.alternative = claim.ref, draft.ref, None
        claim.fields, claim.digest = draft.fields, draft.digest


def _is_author(claim: Claim, mark: Mark) -> bool:
    """Whether the claim's fields should replace those that are there."""
    if mark.pages[:1] in {(), (claim.page,)}:
        return True
    # The page at the document's own URL goes before those that point to it.
    own = url_key(claim.ref.key)
    return claim.page == own or (claim.fresh and mark.pages[0] != own)


def apply(indexer: Indexer, claims: Sequence[Claim], *, overwrite: bool = True) -> Counter[str]:
    """Carry out the claims in order, note each refusal in its claim, and count what happened."""
    if indexer.readable:
        alternatives = {claim.alternative.ref for claim in claims if claim.alternative}
        found = indexer.marks({claim.ref for claim in claims} | alternatives)
        before = {ref: Mark.read(text) for ref, text in found.items()}
    else:
        known = [claim for claim in claims if claim.fields is None or not claim.fresh]
        before = {claim.ref: Mark(claim.digest, (claim.page,)) for claim in known}

    marks = dict(before)
    texts: dict[Ref, Fields] = {}
    for claim in claims:
        if claim.alternative:
            _choose_document(claim, claim.alternative, marks)
        ref, mark = claim.ref, marks.get(claim.ref)
        others = tuple(page for page in mark.pages if page != claim.page) if mark else ()
        if claim.fields is None:
            if mark and others:
                marks[ref] = Mark(mark.digest, others)
            elif mark:
                del marks[ref]
        elif mark is None or (overwrite and _is_author(claim, mark)):
            is_new_text = claim.exact and mark and others and mark.digest != claim.digest
            if mark and is_new_text and claim.page in {mark.pages[0], url_key(ref.key)}:
                claim.displaced.update(others)
                others = ()
            marks[ref] = Mark(claim.digest, (claim.page, *others)[:_MAX_PAGES])
            if mark is None or mark.digest != claim.digest:
                texts[ref] = claim.fields
        elif claim.page not in mark.pages:
            marks[ref] = Mark(mark.digest, (*mark.pages, claim.page)[:_MAX_PAGES])

    entries = [Entry(ref, fields, str(marks[ref])) for ref, fields in texts.items() if ref in marks]
    moved = {r: str(mark) for r, mark in marks.items() if r not in texts and mark != before[r]}
    gone = before.keys() - marks.keys()
    refusals = indexer.write(entries) if entries else {}
    if moved:
        indexer.set_marks(moved)
    if gone:
        indexer.delete(gone)

    offered = [claim for claim in claims if claim.fields is not None]
    for claim in offered:
        claim.refusal = refusals.get(claim.ref)
    return Counter(
        indexed=len(entries) - len(refusals),
        refused=len(refusals),
        unchanged=len(offered) - len(entries),
        deleted=len(gone),
        merged=sum(c.exact and c.ref in marks and marks[c.ref].pages[0] != c.page for c in offered),
    )
