"""Elasticsearch and OpenSearch, through the transport of the `elasticsearch` package.

The package's own client talks only to the Elasticsearch release that it was made for.
"""

from __future__ import annotations

import inspect
import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pkgutil import resolve_name
from typing import Any
from urllib.parse import quote, urlencode

from scrapy_stormlike.errors import ConfigError, StormlikeError, Unavailable
from scrapy_stormlike.settings.connections import (
    ELASTICSEARCH_API_KEY,
    ELASTICSEARCH_AWS_REGION,
    ELASTICSEARCH_CA_FINGERPRINT,
    ELASTICSEARCH_CLIENT,
    ELASTICSEARCH_CLOUD_ID,
    ELASTICSEARCH_COMPRESS,
    SERVER_CERT_FILE,
    SERVER_KEY_FILE,
    SERVER_TIMEOUT,
    SERVER_VERIFY_TLS,
)
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.stores.clients.endpoint import (
    Endpoint,
    Rejected,
    connection_failure,
    encode_login,
    http_failure,
    one_line,
    quieten_libraries,
    tls_context,
)
from scrapy_stormlike.stores.clients.versions import refuse_older

try:
    from elastic_transport import NodeConfig, SerializationError, Transport, TransportError
    from elastic_transport.client_utils import parse_cloud_id
except ImportError:
    raise ConfigError(
        "Elasticsearch and OpenSearch need: pip install 'scrapy-stormlike[elasticsearch]'"
    ) from None

logger = logging.getLogger(__name__)

_BULK_BYTES = 5_000_000
_SCROLL_ATTEMPTS = 4
_encode = json.JSONEncoder(separators=(",", ":")).encode


class _ScrollBroken(Exception):
    pass


class ElasticsearchClient:
    """Blocking and safe across threads. It raises only this package's errors, and never waits
    to try again: a failed request is repeated once on each other node."""

    def __init__(self, url: str, settings: Source) -> None:
        self.endpoint = endpoint = Endpoint.parse(
            url, http_port=9200, example="elasticsearch+http://localhost:9200/NAME"
        )
        self.name = endpoint.name
        """The index, or the prefix of indices, that the URL names."""
        if self.name != self.name.lower() or self.name.startswith("_"):
            raise ConfigError(f"The index name {self.name!r} must be lower case, with no _ first.")
        quieten_libraries()
        self._timeout = SERVER_TIMEOUT(settings)
        self._headers: dict[str, str] = {}
        self._borrowed = not endpoint.nodes and ELASTICSEARCH_CLIENT(settings) is not None
        if self._borrowed:
            client = _users_client(settings)
            self._transport: Transport = client.transport
            # The client, not its transport, holds the login.
            self._headers = {k.lower(): v for k, v in getattr(client, "_headers", {}).items()}
        else:
            self._transport = _transport(endpoint, settings)
        if authorization := endpoint.authorization or _api_key(settings):
            self._headers.setdefault("authorization", authorization)
        nodes = self._transport.node_pool.all()
        engine = "OpenSearch" if url.lower().startswith("opensearch") else "Elasticsearch"
        self.server = f"{engine} at {', '.join(sorted(node.base_url for node in nodes))}"
        """For messages."""

    def request(
        self, method: str, path: str, body: Any = None, params: Mapping[str, Any] | None = None
    ) -> Any:
        """The JSON answer. A body of bytes is sent as NDJSON. A 4xx raises `Rejected`."""
        headers = {**self._headers, "accept": "application/json"}
        if isinstance(body, bytes):
            headers["content-type"] = "application/x-ndjson"
        elif body is not None:
            headers["content-type"] = "application/json"
            body = _encode(body).encode()
        try:
            meta, answer = self._transport.perform_request(
                method,
                f"/{path.lstrip('/')}"
                + (f"?{urlencode(params, quote_via=quote)}" if params else ""),
                body=body,
                headers=headers,
                max_retries=len(self._transport.node_pool.all()) - 1,
                retry_on_status=(502, 503, 504),
                request_timeout=self._timeout,
            )
        except SerializationError:
            raise Unavailable(f"{self.server} gave an answer that is not JSON.") from None
        except TransportError as error:
            raise connection_failure(self.server, Exception(error.message)) from None
        if meta.status >= 300:
            raise self.failure(meta.status, _error_in(answer))
        if method != "HEAD" and not isinstance(answer, dict | list):
            raise ConfigError(f"{self.server} answers like another kind of server. Check the URL.")
        return answer

    def failure(self, status: int, error: Any) -> StormlikeError:
        """The meaning of an `error` object, be it a whole answer's or one item's."""
        if not isinstance(error, dict):
            return http_failure(self.server, status, error or "no reason given")
        if error.get("type") == "search_phase_execution_exception" and error.get("root_cause"):
            error = error["root_cause"][0]
        kind = error.get("type", "")
        reasons = [kind, error.get("reason"), error.get("caused_by", {}).get("reason")]
        reason = ": ".join(filter(None, reasons)) or str(error)
        return http_failure(self.server, status, reason, kind)

    def bulk(
        self,
        index: str,
        actions: Iterable[tuple[dict[str, Any], dict[str, Any] | None]],
        params: Mapping[str, Any] | None = None,
    ) -> list[dict[str, Any]]:
        """Send `(action, document)` pairs. Return each one's `status` and, if it failed, `error`.

        Items fail alone, so look at every one: `failure` tells which are worth repeating.
        """
        params = {"filter_path": "items.*.status,items.*.error", **(params or {})}
        return [
            next(iter(item.values()))
            for body in _bodies(actions)
            for item in self.request("POST", f"{index}/_bulk", body, params)["items"]
        ]

    def change(
        self, index: str, actions: Iterable[tuple[dict[str, Any], dict[str, Any] | None]]
    ) -> None:
        """A bulk that must succeed whole, but for documents that are gone."""
        for item in self.bulk(index, actions):
            if "error" in item and (status := item["status"]) != 404:
                raise self.failure(503 if status == 409 else status, item["error"])

    def get_many(
        self, index: str, ids: Sequence[str], params: Mapping[str, Any]
    ) -> dict[str, dict[str, Any]] | None:
        """The documents that exist, by id. None if the index does not."""
        found = {}
        for document in self.request("POST", f"{index}/_mget", {"ids": ids}, params)["docs"]:
            if error := document.get("error"):
                if error.get("type") == "index_not_found_exception":
                    return None
                lasting = error.get("type") == "illegal_argument_exception"
                raise self.failure(400 if lasting else 503, error)
            if document["found"]:
                found[document["_id"]] = document
        return found

    def search(self, index: str, body: dict[str, Any]) -> dict[str, Any]:
        """A search's answer, never a partial one."""
        return self._whole(self.request("POST", f"{index}/_search", body))

    def search_many(self, index: str, bodies: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            self._whole(answer)
            for body in _bodies(({}, search) for search in bodies)
            for answer in self.request("POST", f"{index}/_msearch", body)["responses"]
        ]

    def scroll(self, index: str, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Every hit of a search, once, on an index that need have no field to sort by.

        A scroll moves on even if its answer is lost, so one that comes up short is begun again.
        """
        # An unnamed database is a temporary file, which keeps memory flat.
        with closing(sqlite3.connect("", check_same_thread=False)) as seen:
            seen.execute("CREATE TABLE seen (hit TEXT PRIMARY KEY) WITHOUT ROWID")
            for attempts_left in reversed(range(_SCROLL_ATTEMPTS)):
                try:
                    for hit in self._scroll_once(index, body):
                        key = _encode([hit.get(part) for part in ("_index", "_routing", "_id")])
                        if seen.execute("INSERT OR IGNORE INTO seen VALUES (?)", [key]).rowcount:
                            yield hit
                except _ScrollBroken as error:
                    if not attempts_left:
                        raise Unavailable(
                            f"{index} could not be read to its end. {error}"
                        ) from None
                else:
                    return

    def _scroll_once(self, index: str, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        body = {"size": 1000, "sort": ["_doc"], **body}
        answer = self._whole(self.request("POST", f"{index}/_search", body, {"scroll": "10m"}))
        total = answer["hits"]["total"]
        missing = total["value"] if isinstance(total, dict) else total  # A number until 7.0.
        try:
            while hits := answer["hits"]["hits"]:
                yield from hits
                missing -= len(hits)
                following = {"scroll": "10m", "scroll_id": answer["_scroll_id"]}
                answer = self._whole(self.request("POST", "_search/scroll", following))
        except (Rejected, Unavailable) as error:
            if missing > 0:
                raise _ScrollBroken(error) from None
        if "_scroll_id" in answer:
            with suppress(Rejected, Unavailable):  # The server frees it anyway.
                self.request("DELETE", "_search/scroll", {"scroll_id": answer["_scroll_id"]})
        if missing > 0:
            raise _ScrollBroken(f"Answers of {self.server} with {missing:,} hits were lost.")

    def _whole(self, answer: dict[str, Any]) -> dict[str, Any]:
        if "error" in answer:
            raise self.failure(answer.get("status", 500), answer["error"])
        shards = answer["_shards"]
        if answer.get("timed_out") or shards["successful"] < shards["total"]:
            raise Unavailable(f"{self.server} could search only some of its shards.")
        return answer

    def check_version(self) -> None:
        try:
            version = self.request("GET", "").get("version", {})
        except (ConfigError, Rejected):
            return  # Asking takes a right that nothing else needs.
        product = "OpenSearch" if version.get("distribution") == "opensearch" else "Elasticsearch"
        refuse_older(self.server, product, version.get("number", ""))

    def create_index(self, index: str, body: dict[str, Any]) -> bool:
        """Create an index with the URL's shards and replicas. False if it, or an alias, exists."""
        self.check_version()
        sizes = {f"number_of_{name}": count for name, count in self.endpoint.options.items()}
        try:
            return self._create_index(index, {**body, "settings": sizes})
        except Rejected as error:
            if not sizes or "serverless mode" not in str(error):
                raise
        logger.warning("%s is serverless, and chooses shards and replicas itself.", self.server)
        return self._create_index(index, body)

    def _create_index(self, index: str, body: dict[str, Any]) -> bool:
        try:
            self.request("PUT", index, body)
        except Rejected as error:
            if error.kind == "resource_already_exists_exception" or "exists as alias" in str(error):
                return False
            raise
        return True

    def close(self) -> None:
        if not self._borrowed:
            self._transport.close()


def _error_in(answer: Any) -> Any:
    if not isinstance(answer, dict):
        return answer
    if failures := answer.get("failures"):  # Of a deletion by query.
        return failures[0].get("cause", failures[0])
    if message := answer.get("message", answer.get("Message")):
        # Amazon goes on to quote the request, with its session token.
        return str(message).partition("The Canonical String")[0]
    return answer.get("error", answer)


def _bodies(pairs: Iterable[tuple[dict[str, Any], dict[str, Any] | None]]) -> Iterator[bytes]:
    body = bytearray()
    for pair in pairs:
        for line in pair:
            if line is not None:
                body += f"{_encode(line)}\n".encode()
        if len(body) >= _BULK_BYTES:
            yield bytes(body)
            body.clear()
    if body:
        yield bytes(body)


def _transport(endpoint: Endpoint, settings: Source) -> Transport:
    compress = ELASTICSEARCH_COMPRESS(settings)
    if endpoint.authorization or (region := ELASTICSEARCH_AWS_REGION(settings)) is None:
        return Transport(_nodes(endpoint, settings, compress=compress))
    from scrapy_stormlike.stores.clients.aws import signing_node

    node_class = signing_node(region, compress=compress)
    return Transport(_nodes(endpoint, settings, compress=False), node_class=node_class)


def _nodes(endpoint: Endpoint, settings: Source, *, compress: bool) -> list[NodeConfig]:
    scheme, nodes = endpoint.scheme, endpoint.nodes
    if not nodes:
        scheme, nodes = "https", [_cloud_node(settings)]
    options: dict[str, Any] = {"http_compress": compress}
    if scheme == "https" and (fingerprint := ELASTICSEARCH_CA_FINGERPRINT(settings)):
        options |= {
            "ssl_assert_fingerprint": fingerprint,
            "client_cert": SERVER_CERT_FILE(settings),
            "client_key": SERVER_KEY_FILE(settings),
        }
    elif scheme == "https":
        options |= {
            "ssl_context": tls_context(settings),
            "verify_certs": SERVER_VERIFY_TLS(settings),
            "ssl_show_warn": False,
        }
    return [NodeConfig(scheme, host, port, endpoint.path, **options) for host, port in nodes]


def _cloud_node(settings: Source) -> tuple[str, int]:
    if (cloud_id := ELASTICSEARCH_CLOUD_ID(settings)) is None:
        raise ConfigError(
            f"The Elasticsearch URL names no host. Add one, or set "
            f"{ELASTICSEARCH_CLOUD_ID.full_name} or {ELASTICSEARCH_CLIENT.full_name}."
        )
    with suppress(ValueError):
        if address := parse_cloud_id(cloud_id).es_address:
            return address
    raise ConfigError(
        f"{ELASTICSEARCH_CLOUD_ID.full_name} = {cloud_id[:200]!r} is not valid. "
        "Copy it from the deployment's page."
    )


def _api_key(settings: Source) -> str | None:
    if (key := ELASTICSEARCH_API_KEY(settings)) is None:
        return None
    return "ApiKey " + (encode_login(*key.split(":", 1)) if ":" in key else key)


def _users_client(settings: Source) -> Any:
    name, client = ELASTICSEARCH_CLIENT.full_name, ELASTICSEARCH_CLIENT(settings)
    if isinstance(client, str):
        try:
            client = resolve_name(client)
        except (AttributeError, ImportError, ValueError) as error:
            raise ConfigError(f"{name} cannot be imported: {one_line(error)}") from None
    if callable(client):
        client = client()
    transport = getattr(client, "transport", None)
    if not isinstance(transport, Transport) or inspect.iscoroutinefunction(transport.close):
        raise ConfigError(
            f"{name} must give an elasticsearch.Elasticsearch, not {type(client).__name__}."
        )
    return client
