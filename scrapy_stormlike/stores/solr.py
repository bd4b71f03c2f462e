"""Status in Solr or SolrCloud."""

from __future__ import annotations

import json
import secrets
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.stores.clients.endpoint import Rejected
from scrapy_stormlike.stores.clients.solr import SolrClient, quoted
from scrapy_stormlike.stores.formats import FORMAT, Format
from scrapy_stormlike.stores.search.index import (
    OVERWRITE,
    Bucket,
    Hit,
    Index,
    Query,
    Write,
    encode,
    not_a_store,
    once_ready,
)
from scrapy_stormlike.stores.search.store import SearchStore
from scrapy_stormlike.utils.batching import batches

CONFIGSET = "stormlike_status"
_MARKER = "format"
_STORED = "id,data,stamps,_version_"
_STAMPS_KEPT = 8


class SolrStore(SearchStore):
    def __init__(self, url: str, crawl: str, settings: Source) -> None:
        super().__init__(SolrIndex(url, settings), crawl, settings)


class SolrIndex(Index):
    """One core. Gets and refreshes also read a marker document, to notice if it is emptied."""

    def __init__(self, url: str, settings: Source) -> None:
        self._client = SolrClient(url, settings)
        self._name = f"{self._client.name}_status"
        self.label = f"The core {self._name} of {self._client.server}"
        try:
            self._identity = once_ready(self._open)
        except BaseException:
            self.close()
            raise

    def _open(self) -> str:
        try:
            found = self._fetch([_MARKER])
        except StorageError:
            self._client.create(self._name, CONFIGSET)
            found = self._fetch([_MARKER])
        if not found:
            defaults = self._request("select", {"q": "*:*", "rows": 0, "echoParams": "all"})
            if defaults["responseHeader"]["params"].get("configset") != CONFIGSET:
                raise not_a_store(self.label)
            data = encode({"format": FORMAT, "identity": secrets.token_hex(8)})
            self._swap(Write(_MARKER, data, {}, None))
            found = self._fetch([_MARKER])
        marker = json.loads(found[_MARKER].data)
        if not isinstance(marker.get("format"), int):
            raise not_a_store(self.label)
        return str(marker["identity"])

    def _marker(self, found: dict[str, Hit]) -> dict[str, Any]:
        """Take it out of `found`."""
        marker: dict[str, Any] = json.loads(found.pop(_MARKER).data) if _MARKER in found else {}
        if marker.get("identity") != self._identity:
            raise self._deleted()
        return marker

    def read_format(self) -> Format:
        marker = self._marker(self._fetch([_MARKER]))
        return Format(marker["format"], marker.get("migrated", marker["format"]))

    def write_format(self, new: Format) -> None:
        marker = {"format": new.version, "identity": self._identity}
        # A migration that is taken back leaves the very text that format 1's workers compare.
        if new.migrated != new.version:
            marker["migrated"] = new.migrated
        self._swap(Write(_MARKER, encode(marker), {}, OVERWRITE))

    def _request(self, handler: str, params: dict[str, Any], body: Any = None) -> Any:
        try:
            return self._client.request(f"{self._name}/{handler}", params, body)
        except Rejected as error:
            raise (self._deleted() if error.status == 404 else error) from None

    def _deleted(self) -> StorageError:
        return StorageError(
            f"{self.label} has been deleted. Restore it, or start the crawl afresh."
        )

    def time(self) -> int:
        # The answer to a date range gives its bounds, resolved.
        params = {
            "q": f"id:{_MARKER}",
            "rows": 0,
            "distrib": "false",
            "facet": "true",
            "facet.range": "clock",
            "facet.range.start": "NOW",
            "facet.range.end": "NOW",
            "facet.range.gap": "+1DAY",
        }
        now = self._request("select", params)["facet_counts"]["facet_ranges"]["clock"]["start"]
        return round(datetime.fromisoformat(now).timestamp() * 1000)

    def _fetch(self, ids: list[str]) -> dict[str, Hit]:
        answer = self._request("get", {"ids": ",".join(ids), "fl": _STORED})
        return {document["id"]: _hit(document) for document in answer["response"]["docs"]}

    def get(self, ids: Collection[str]) -> dict[str, Hit]:
        found: dict[str, Hit] = {}
        for page in batches(ids):
            found |= self._fetch([*page, _MARKER])
            self._marker(found)
        return found

    def put(self, writes: Sequence[Write]) -> set[str]:
        if len(writes) == 1:
            return set() if self._swap(writes[0]) else {writes[0].id}
        return {id for page in batches(writes) for id in self._put_many(page)}

    def _swap(self, write: Write) -> bool:
        try:
            self._request("update", {}, [_document(write, _stamp())])
        except Rejected as error:
            if error.status != 409:
                raise
            return False
        return True

    def _put_many(self, writes: list[Write]) -> Iterator[str]:
        """Solr ends a batch at its first conflict, or else skips conflicts without naming them.

        So each document lists its latest writers, and we look whether we are among them.
        """
        stamp = _stamp()
        documents = [_document(write, stamp) for write in writes]
        self._request("update", {"failOnVersionConflicts": "false"}, documents)
        conditional = [write.id for write in writes if write.version != OVERWRITE]
        stored = self.get(conditional)
        return (id for id in conditional if id not in stored or stamp not in stored[id].version[1])

    def delete(self, ids: Collection[str]) -> None:
        for page in batches(ids):
            self._request("update", {}, {"delete": page})

    def delete_matching(self, query: Query) -> None:
        self._request("update", {}, {"delete": {"query": _lucene(query)}})

    def refresh(self) -> None:
        self._request("update", {}, {"commit": {"softCommit": True}})
        self.get([_MARKER])

    def search(self, queries: Sequence[Query]) -> list[list[Hit]]:
        def first(query: Query) -> list[Hit]:
            params = {"start": query.offset, "rows": query.limit, "minExactCount": query.limit}
            return _hits(self._select(query, params)["response"], query)

        return [first(query) for query in queries]

    def heads(self, query: Query, by: str) -> dict[str, tuple[int, list[Hit]]]:
        params = {
            "group": "true",
            "group.field": by,
            "group.limit": query.limit,
            "rows": len(query.among[by]),
        }
        return {
            group["groupValue"]: (group["doclist"]["numFound"], _hits(group["doclist"], query))
            for group in self._select(query, params)["grouped"][by]["groups"]
        }

    def _select(self, query: Query, params: dict[str, Any]) -> Any:
        sort = ",".join(f"{name} asc" for name in query.sort)
        fields = ",".join([_STORED, *query.sort])
        return self._request("select", {"q": _lucene(query), "sort": sort, "fl": fields, **params})

    def group(self, query: Query, by: str, limit: int = 10_000) -> dict[str, Bucket]:
        terms = {"type": "terms", "field": by, "limit": limit, "refine": True}
        facets = {"groups": {**terms, "facet": {"due": "min(due)"}}}
        params = {"q": _lucene(query), "rows": 0, "json.facet": encode(facets)}
        groups = self._request("select", params)["facets"].get("groups", {})
        return {
            bucket["val"]: Bucket(bucket["count"], bucket.get("due"))
            for bucket in groups.get("buckets", ())
        }

    def close(self) -> None:
        self._client.close()


def _stamp() -> str:
    return secrets.token_urlsafe(6)


def _document(write: Write, stamp: str) -> dict[str, Any]:
    if write.version is None or write.version == OVERWRITE:
        number, stamps = (-1 if write.version is None else 0), ()
    else:
        number, stamps = write.version
    return {
        "id": write.id,
        **{name: value for name, value in write.fields.items() if value is not None},
        "data": write.data,
        "stamps": " ".join([stamp, *stamps][:_STAMPS_KEPT]),
        "_version_": number,
    }


def _hit(document: dict[str, Any], sort: Sequence[str] = ()) -> Hit:
    version = (document["_version_"], tuple(document.get("stamps", "").split()))
    position = tuple(document[name] for name in sort)
    return Hit(document["id"], document.get("data", "{}"), version, position)


def _hits(found: dict[str, Any], query: Query) -> list[Hit]:
    return [_hit(document, query.sort) for document in found["docs"]]


def _literal(value: str | int | None) -> str:
    return "*" if value is None else quoted(str(value))


def _lucene(query: Query) -> str:
    def terms(name: str, values: Collection[str]) -> str:
        return f"_query_:{quoted(f'{{!terms f={name}}}' + ','.join(values))}"

    clauses = [f"+{name}:{_literal(value)}" for name, value in query.equal.items()]
    clauses += [f"+{terms(name, values)}" for name, values in query.among.items()]
    clauses += [f"-{terms(name, values)}" for name, values in query.unless.items() if values]
    clauses += [
        f"+{name}:[{_literal(first)} TO {_literal(last)}]"
        for name, (first, last) in query.between.items()
    ]
    if query.after:
        *leading, (name, value) = zip(query.sort, query.after, strict=True)
        beyond = f"{name}:{{{_literal(value)} TO *]"
        for name, value in reversed(leading):
            beyond = f"({name}:{{{_literal(value)} TO *] (+{name}:{_literal(value)} +{beyond}))"
        clauses.append(f"+{beyond}")
    return " ".join(clauses)
