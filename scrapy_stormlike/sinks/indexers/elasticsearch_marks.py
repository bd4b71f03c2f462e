"""Marks for indices whose `_source` is disabled or leaves fields out.

An update rebuilds a document from its `_source`, and so would drop those fields. Their marks are
kept in a small index beside them.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from scrapy_stormlike.sinks.indexers.base import MARK_FIELD, Ref
from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient


def is_partial(mappings: dict[str, Any]) -> bool:
    source = mappings.get("_source", {})
    disabled = source.get("enabled") is False or source.get("mode") == "disabled"
    return bool(disabled or source.get("excludes") or source.get("includes"))


class MarkIndex:
    def __init__(self, client: ElasticsearchClient) -> None:
        self._client = client
        self.name = f"{client.name}_stormlike_marks"

    def create(self) -> None:
        # Stored, as the template that trims the documents' source may cover this index too.
        mark = {"type": "keyword", "index": False, "doc_values": False, "store": True}
        self._client.create_index(self.name, {"mappings": {"properties": {MARK_FIELD: mark}}})

    def get(self, refs: Collection[Ref]) -> dict[Ref, str]:
        params = {"stored_fields": MARK_FIELD, "_source": "false"}
        found = self._client.get_many(self.name, [_id(ref) for ref in refs], params)
        if found is None:
            self.create()
            return {}
        return {r: found[_id(r)]["fields"][MARK_FIELD][0] for r in refs if _id(r) in found}

    def put(self, marks: Mapping[Ref, str]) -> None:
        actions = [({"index": {"_id": _id(r)}}, {MARK_FIELD: mark}) for r, mark in marks.items()]
        self._client.change(self.name, actions)

    def delete(self, refs: Collection[Ref]) -> None:
        self._client.change(self.name, [({"delete": {"_id": _id(ref)}}, None) for ref in refs])


def _id(ref: Ref) -> str:
    return f"{ref.id}{ref.suffix}"
