"""What a row remembers of its page's documents, so that they can be found again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from scrapy_stormlike.model import Status, UrlRecord, UrlState
from scrapy_stormlike.sinks.indexers.base import Indexer, Ref


@dataclass(slots=True)
class Receipt:
    documents: dict[Ref, str] = field(default_factory=dict)
    """Each with the digest of the fields that the page gave it."""
    layout: str = ""
    """The mapping under which the index confirmed the page. Empty if it has not."""
    held: list[Ref] = field(default_factory=list)
    """Those of `documents` that the brake kept from being deleted."""

    @classmethod
    def read(cls, url: str, private: UrlState) -> Receipt:
        receipt = cls()
        stored: list[Any] = private.get("index", [""])
        receipt.layout, *documents = stored
        for suffix, key, fields_digest, held in documents:
            receipt.documents[ref := Ref(suffix, key or url)] = fields_digest
            if held:
                receipt.held.append(ref)
        return receipt

    def write(self, url: str, private: UrlState) -> None:
        held = set(self.held)
        private["index"] = [self.layout] + [
            [ref.suffix, "" if ref.key == url else ref.key, fields_digest, int(ref in held)]
            for ref, fields_digest in self.documents.items()
        ]


def owed(row: UrlRecord) -> dict[Ref, str]:
    """What an index should hold of the row, with digests. A page that met none owes itself."""
    receipt = Receipt.read(row.url, row.private)
    never_indexed = row.status is Status.FETCHED and not (receipt.layout or receipt.documents)
    return (
        {Ref("", row.url): ""} if never_indexed and "part" not in row.private else receipt.documents
    )


def look_up(indexer: Indexer, row: UrlRecord) -> dict[Ref, bool]:
    """The documents that the row's page was indexed as, and whether each is there now."""
    refs = Receipt.read(row.url, row.private).documents
    found = indexer.marks(refs) if refs and indexer.exists() else {}
    return {ref: ref in found for ref in refs}
