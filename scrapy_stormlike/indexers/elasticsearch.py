"""Elasticsearch and OpenSearch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from scrapy_stormlike.clients.elasticsearch import ElasticsearchClient
from scrapy_stormlike.clients.endpoint import Rejected
from scrapy_stormlike.errors import ConfigError, StormlikeError
from scrapy_stormlike.indexers.base import FORMAT, MARK_FIELD, Entry, Fields, Ref
from scrapy_stormlike.indexers.partitioned import PartitionedIndexer
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.indexing import INDEX_PIPELINE

_META = "stormlike_index"
_MARK = {MARK_FIELD: {"type": "keyword", "index": False, "doc_values": False}}
_KEYWORD = {"type": "keyword", "ignore_above": 8191}
_NO_INDEX = "index_not_found_exception"
_SHUT = {"index_closed_exception", "cluster_block_exception"}


class ElasticsearchIndexer(PartitionedIndexer):
    def __init__(self, url: str, settings: Source) -> None:
        super().__init__(url, settings)
        self._client = ElasticsearchClient(url, settings)
        self.name = self._client.name

    def _metas(self, pattern: str) -> dict[str, dict[str, Any]]:
        """The `_meta` of each index that the name, alias or pattern stands for."""
        params = {"ignore_unavailable": "true"}
        found = self._client.request("GET", f"{pattern}/_mapping", params=params)
        return {index: about["mappings"].get("_meta", {}) for index, about in found.items()}

    def _is_ours(self, meta: dict[str, Any]) -> bool:
        self.check_format(meta.get(_META, {}).get("format", FORMAT))
        return bool(meta.get(_META, {}).get("name") == self.name)

    def indices(self) -> list[str]:
        main = self._metas(self.name)
        metas = main | self._metas(f"{self.name}-*")
        return [index for index, meta in metas.items() if self._is_ours(meta) or index in main]

    def prepare(self) -> None:
        if self.pipeline:
            try:
                self._client.request("GET", f"_ingest/pipeline/{quote(self.pipeline, safe='')}")
            except Rejected:
                raise ConfigError(
                    f"{INDEX_PIPELINE.full_name} = {self.pipeline!r} is not an ingest pipeline of "
                    f"{self._client.server}. Create it there."
                ) from None
            except ConfigError:
                pass  # A user who may not read pipelines can still use them.
        super().prepare()

    def set_up(self, index: str) -> bool:
        ours = {_META: {"format": FORMAT, "name": self.name}}
        if not self._metas(index):
            self._client.create_index(index, {"mappings": self._mapping() | {"_meta": ours}})
        for concrete, meta in self._metas(index).items():
            if not self._is_ours(meta) and index != self.name:
                return False
            if _META not in meta:
                adopted = {"_meta": meta | ours, "properties": _MARK}
                self._client.request("PUT", f"{concrete}/_mapping", adopted)
        return True

    def _mapping(self) -> dict[str, Any]:
        fields: dict[str, Any] = dict.fromkeys([self.url_field, "lang", "host", "domain"], _KEYWORD)
        fields |= {name: {"type": "text"} for name in (self.text_field, "title", "description")}
        # Otherwise a first value that looks like a date would shut out all that do not.
        return {"date_detection": False, "properties": fields | _MARK}

    def marks_in(self, index: str, refs: Sequence[Ref]) -> dict[Ref, str] | None:
        ids = {"ids": [ref.id for ref in refs]}
        answer = self._client.request("POST", f"{index}/_mget", ids, {"_source": MARK_FIELD})
        marks = {}
        for ref, found in zip(refs, answer["docs"], strict=True):
            if error := found.get("error"):
                if error.get("type") == _NO_INDEX:
                    return None
                lasting = error.get("type") == "illegal_argument_exception"
                raise self._client.failure(400 if lasting else 503, error)
            if found["found"]:
                marks[ref] = found.get("_source", {}).get(MARK_FIELD, "")
        return marks

    def write_to(self, index: str, entries: Sequence[Entry]) -> dict[Ref, str]:
        actions = [({"index": {"_id": e.ref.id}}, e.fields | {MARK_FIELD: e.mark}) for e in entries]
        params = {"pipeline": self.pipeline} if self.pipeline else {}
        results = self._client.bulk(index, actions, params)
        refusals = {}
        for entry, result in zip(entries, results, strict=True):
            if error := self._failure(result):
                if not self._blames_document(result):
                    raise error
                refusals[entry.ref] = str(error)
        return refusals

    @staticmethod
    def _blames_document(result: dict[str, Any]) -> bool:
        kind, reason = result["error"].get("type"), result["error"].get("reason") or ""
        if kind in _SHUT or reason.startswith("pipeline with id"):
            return False
        # An ingest processor that fails on a document reports a server error.
        return result["status"] == 400 or kind in {"fail_processor_exception", "script_exception"}

    def _failure(self, result: dict[str, Any]) -> StormlikeError | None:
        if "error" not in result:
            return None
        passing = result["status"] == 409 or result["error"].get("type") in _SHUT
        return self._client.failure(503 if passing else result["status"], result["error"])

    def _change(self, index: str, actions: list[tuple[dict[str, Any], Fields | None]]) -> None:
        for result in self._client.bulk(index, actions):
            if result["status"] != 404 and (error := self._failure(result)):
                raise error

    def set_marks_in(self, index: str, marks: Mapping[Ref, str]) -> None:
        self._change(
            index,
            [({"update": {"_id": r.id}}, {"doc": {MARK_FIELD: mark}}) for r, mark in marks.items()],
        )

    def delete_from(self, index: str, refs: Sequence[Ref]) -> None:
        self._change(index, [({"delete": {"_id": ref.id}}, None) for ref in refs])

    def documents(self) -> Iterator[Fields]:
        body = {"size": 200, "_source": {"excludes": [MARK_FIELD]}}
        for index in self.indices():
            yield from (hit.get("_source", {}) for hit in self._client.scroll(index, body))

    def find(self, words: Sequence[str], limit: int) -> list[Fields]:
        anywhere = {"fields": ["*"], "type": "phrase", "lenient": True}
        query = {
            "must": [{"multi_match": {"query": word, **anywhere}} for word in words],
            "should": {"match": {"title": {"query": " ".join(words), "boost": 3, "lenient": True}}},
        }
        body = {"size": limit, "query": {"bool": query}, "_source": {"excludes": [MARK_FIELD]}}
        hits = [
            hit
            for index in self.indices()
            for hit in self._client.search(index, body)["hits"]["hits"]
        ]
        hits.sort(key=lambda hit: -hit["_score"])
        return [hit.get("_source", {}) for hit in hits[:limit]]

    def publish(self) -> None:
        for index in self.indices():
            self._client.request("POST", f"{index}/_refresh")

    def close(self) -> None:
        self._client.close()
