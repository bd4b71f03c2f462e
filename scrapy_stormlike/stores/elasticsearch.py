"""Status in Elasticsearch or OpenSearch."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.settings.connections import ELASTICSEARCH_FILTER_QUERY
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient
from scrapy_stormlike.stores.clients.endpoint import Rejected
from scrapy_stormlike.stores.formats import FORMAT, Format
from scrapy_stormlike.stores.search.index import (
    NUMBER_FIELDS,
    OVERWRITE,
    WORD_FIELDS,
    Bucket,
    Hit,
    Index,
    Query,
    Write,
    not_a_store,
    once_ready,
)
from scrapy_stormlike.stores.search.store import SearchStore
from scrapy_stormlike.utils.batching import batches

_LONGEST_TERM = 2000
_MOST_TERMS = 50_000
_PROPERTIES = {
    **{name: {"type": "keyword"} for name in WORD_FIELDS},
    **{name: {"type": "long"} for name in NUMBER_FIELDS},
    "data": {"type": "text", "index": False},
    "clock": {"type": "date"},
    # For people and their filter queries.
    "host": {"type": "keyword"},
    "url": {"type": "keyword", "doc_values": False},
    "metadata": {"type": "keyword", "doc_values": False},
}


class ElasticsearchStore(SearchStore):
    def __init__(self, url: str, crawl: str, settings: Source) -> None:
        super().__init__(ElasticsearchIndex(url, settings), crawl, settings)
        self.selective = bool(ELASTICSEARCH_FILTER_QUERY(settings))

    def _fields(self, row: UrlRecord, queue: str) -> dict[str, Any]:
        pairs = [f"{key}={value}" for key, values in row.metadata.items() for value in values]
        return {
            **super()._fields(row, queue),
            "host": _term(row.host),
            "url": _term(row.url),
            "metadata": [_term(pair) for pair in pairs],
        }


class ElasticsearchIndex(Index):
    """Reached through an alias of its own. A write to a deleted index's name would create it."""

    def __init__(self, url: str, settings: Source) -> None:
        self._filters = ELASTICSEARCH_FILTER_QUERY(settings)
        self._client = ElasticsearchClient(url, settings)
        self._name = f"{self._client.name}_status"
        self.label = f"The index {self._name} of {self._client.server}"
        try:
            self._alias = once_ready(self._open)
            self._check_filters()
        except BaseException:
            self.close()
            raise

    def _open(self) -> str:
        try:
            found = self._client.request("GET", f"{self._name}/_mapping")
        except Rejected as error:
            if error.kind != "index_not_found_exception":
                raise
            alias = f"{self._name}_{secrets.token_hex(6)}"
            meta = {"stormlike_format": FORMAT, "alias": alias}
            mappings = {"dynamic": "strict", "_meta": meta, "properties": _PROPERTIES}
            self._client.create_index(self._name, {"mappings": mappings, "aliases": {alias: {}}})
            found = self._client.request("GET", f"{self._name}/_mapping")
        meta = _meta(found)
        if not isinstance(meta.get("stormlike_format"), int):
            raise not_a_store(self.label)
        self._client.search(self._name, {"size": 0, "track_total_hits": False})
        return str(meta["alias"])

    def _check_filters(self) -> None:
        if self._filters:
            body = {"size": 1, "terminate_after": 1, "query": {"bool": {"filter": self._filters}}}
            try:
                self._client.search(self._alias, body)
            except Rejected as error:
                name = ELASTICSEARCH_FILTER_QUERY.full_name
                raise ConfigError(f"{name} is not a valid query. {error}") from None

    @contextmanager
    def _present(self) -> Iterator[None]:
        try:
            yield
        except Rejected as error:
            if error.kind != "index_not_found_exception":
                raise
            try:
                # A node that is starting may know of no index, but then it refuses searches.
                self._client.search(self._alias, {"size": 0, "track_total_hits": False})
            except Rejected:
                raise StorageError(
                    f"{self.label} has been deleted. Restore it, or start the crawl afresh."
                ) from None
            raise Unavailable(f"{self.label} is not ready.") from None

    def _request(self, method: str, path: str, *more: Any) -> Any:
        with self._present():
            return self._client.request(method, f"{self._alias}/{path}", *more)

    def _search(self, body: dict[str, Any]) -> Any:
        with self._present():
            return self._client.search(self._alias, {"size": 0, "track_total_hits": False, **body})

    def read_format(self) -> Format:
        meta = _meta(self._request("GET", "_mapping"))
        return Format(meta["stormlike_format"], meta.get("migrated", meta["stormlike_format"]))

    def write_format(self, new: Format) -> None:
        meta = {"stormlike_format": new.version, "migrated": new.migrated, "alias": self._alias}
        self._request("PUT", "_mapping", {"_meta": meta})

    def time(self) -> int:
        # The answer to a date range gives its bounds, resolved.
        now = {"date_range": {"field": "clock", "ranges": [{"to": "now"}]}}
        answer = self._search(
            {"size": 1, "query": {"ids": {"values": ["-"]}}, "aggs": {"now": now}}
        )
        return int(answer["aggregations"]["now"]["buckets"][0]["to"])

    def get(self, ids: Collection[str]) -> dict[str, Hit]:
        found = {}
        with self._present():
            for page in batches(ids):
                answer = self._client.request("POST", f"{self._alias}/_mget", {"ids": page})
                for document in answer["docs"]:
                    if error := document.get("error"):
                        missing = error.get("type") == "index_not_found_exception"
                        raise self._client.failure(404 if missing else 503, error)
                    if document["found"]:
                        found[document["_id"]] = _hit(document)
        return found

    def put(self, writes: Sequence[Write]) -> set[str]:
        statuses = self._bulk([(_action(write), _source(write)) for write in writes])
        return {write.id for write, status in zip(writes, statuses, strict=True) if status == 409}

    def delete(self, ids: Collection[str]) -> None:
        self._bulk([({"delete": {"_id": id}}, None) for id in ids])

    def _bulk(self, actions: Sequence[tuple[dict[str, Any], Any]]) -> list[int]:
        with self._present():
            items = self._client.bulk(self._alias, actions, {"require_alias": "true"})
            for item in items:
                if "error" in item and item["status"] != 409:
                    raise self._client.failure(item["status"], item["error"])
        return [item["status"] for item in items]

    def delete_matching(self, query: Query) -> None:
        # In portions, each well within the timeout.
        params = {"conflicts": "proceed", "refresh": "true"}
        body = {"query": self._query(query), "max_docs": 50_000}
        while self._request("POST", "_delete_by_query", body, params)["total"]:
            pass

    def refresh(self) -> None:
        if self._request("POST", "_refresh")["_shards"]["failed"]:
            raise Unavailable(f"{self.label} could refresh only some of its shards.")

    def search(self, queries: Sequence[Query]) -> list[list[Hit]]:
        bodies = [
            {
                "query": self._query(query),
                "sort": query.sort,
                "from": query.offset,
                "size": query.limit,
                "seq_no_primary_term": True,
                "track_total_hits": False,
                **({"search_after": query.after} if query.after else {}),
            }
            for query in queries
        ]
        with self._present():
            answers = self._client.search_many(self._alias, bodies)
        return [[_hit(hit) for hit in answer["hits"]["hits"]] for answer in answers]

    def heads(self, query: Query, by: str) -> dict[str, tuple[int, list[Hit]]]:
        terms = {"field": by, "size": len(query.among[by]), "execution_hint": "map"}
        first = {"sort": query.sort, "size": query.limit, "seq_no_primary_term": True}
        groups = {"terms": terms, "aggs": {"first": {"top_hits": first}}}
        answer = self._search({"query": self._query(query), "aggs": {"groups": groups}})
        return {
            bucket["key"]: (bucket["doc_count"], list(map(_hit, bucket["first"]["hits"]["hits"])))
            for bucket in answer["aggregations"]["groups"]["buckets"]
        }

    def group(self, query: Query, by: str, limit: int = 10_000) -> dict[str, Bucket]:
        terms = {"field": by, "size": min(limit, 10_000), "shard_size": 10_000}
        if by in query.among:
            terms["execution_hint"] = "map"  # Or it would number every value after each refresh.
        groups = {"terms": terms, "aggs": {"due": {"min": {"field": "due"}}}}
        answer = self._search({"query": self._query(query), "aggs": {"groups": groups}})
        return {
            bucket["key"]: Bucket(bucket["doc_count"], _integer(bucket["due"]["value"]))
            for bucket in answer["aggregations"]["groups"]["buckets"]
        }

    def _query(self, query: Query) -> dict[str, Any]:
        filters: list[Any] = [{"term": {name: value}} for name, value in query.equal.items()]
        filters += [{"terms": {name: list(values)}} for name, values in query.among.items()]
        filters += [_range(name, *bounds) for name, bounds in query.between.items()]
        filters += self._filters if query.narrowed else []
        excluded = [
            {"terms": {name: page}}
            for name, values in query.unless.items()
            for page in batches(values, _MOST_TERMS)
        ]
        return {"bool": {"filter": filters, "must_not": excluded}}

    def close(self) -> None:
        self._client.close()


def _meta(mappings: dict[str, Any]) -> Any:
    return next(iter(mappings.values()))["mappings"].get("_meta", {})


def _term(text: str) -> str:
    return text[:_LONGEST_TERM].encode(errors="replace").decode()


def _integer(number: float | None) -> int | None:
    return None if number is None else int(number)


def _range(name: str, first: Any, last: Any) -> dict[str, Any]:
    bounds = {key: value for key, value in [("gte", first), ("lte", last)] if value is not None}
    return {"range": {name: bounds}} if bounds else {"exists": {"field": name}}


def _action(write: Write) -> dict[str, Any]:
    if write.version is None:
        return {"create": {"_id": write.id}}
    if write.version == OVERWRITE:
        return {"index": {"_id": write.id}}
    number, term = write.version
    return {"index": {"_id": write.id, "if_seq_no": number, "if_primary_term": term}}


def _source(write: Write) -> dict[str, Any]:
    fields = {name: value for name, value in write.fields.items() if value is not None}
    return {"id": write.id, **fields, "data": write.data}


def _hit(document: dict[str, Any]) -> Hit:
    version = (document["_seq_no"], document["_primary_term"])
    position = tuple(document.get("sort", ()))
    return Hit(document["_id"], document["_source"]["data"], version, position)
