"""Elasticsearch and OpenSearch, through the transport of the `elasticsearch` package.

The package's own client talks only to the Elasticsearch release that it was made for.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any
from urllib.parse import urlencode

from scrapy_stormlike.clients.endpoint import (
    Endpoint,
    Rejected,
    connection_failure,
    encode_login,
    http_failure,
    one_line,
    quieten_libraries,
    tls_context,
)
from scrapy_stormlike.errors import ConfigError, StormlikeError, Unavailable
from scrapy_stormlike.settings.connections import (
    ELASTICSEARCH_API_KEY,
    ELASTICSEARCH_CLIENT,
    ELASTICSEARCH_CLOUD_ID,
    ELASTICSEARCH_COMPRESS,
    SERVER_TIMEOUT,
    SERVER_VERIFY_TLS,
)
from scrapy_stormlike.settings.declare import Source

try:
    from elastic_transport import NodeConfig, SerializationError, Transport, TransportError
    from elastic_transport.client_utils import parse_cloud_id
except ImportError:
    raise ConfigError(
        "Elasticsearch and OpenSearch need: pip install 'scrapy-stormlike[elasticsearch]'"
    ) from None

_BULK_BYTES = 5_000_000
_encode = json.JSONEncoder(separators=(",", ":")).encode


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
        self._timeout = SERVER_TIMEOUT(settings)
        self._headers: dict[str, str] = {}
        self._borrowed = not endpoint.nodes and ELASTICSEARCH_CLIENT(settings) is not None
        if self._borrowed:
            client = _users_client(settings)
            self._transport: Transport = client.transport
            # The client, not its transport, holds the login.
            self._headers = {k.lower(): v for k, v in getattr(client, "_headers", {}).items()}
        else:
            self._transport = Transport(_nodes(endpoint, settings))
        if authorization := endpoint.authorization or _api_key(settings):
            self._headers.setdefault("authorization", authorization)
        nodes = self._transport.node_pool.all()
        engine = "OpenSearch" if url.lower().startswith("opensearch") else "Elasticsearch"
        self.server = f"{engine} at {', '.join(sorted(node.base_url for node in nodes))}"
        """For messages."""
        quieten_libraries()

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
                f"/{path.lstrip('/')}" + (f"?{urlencode(params)}" if params else ""),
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
            is_json = isinstance(answer, dict)
            raise self.failure(meta.status, answer.get("error", answer) if is_json else answer)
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
        """Every hit of a search, on an index that need have no field to sort by."""
        body = {"size": 1000, "sort": ["_doc"], **body}
        answer = self.request("POST", f"{index}/_search", body, {"scroll": "10m"})
        while hits := self._whole(answer)["hits"]["hits"]:
            yield from hits
            following = {"scroll": "10m", "scroll_id": answer["_scroll_id"]}
            answer = self.request("POST", "_search/scroll", following)
        if "_scroll_id" in answer:
            with suppress(Rejected):  # The server may have freed it already.
                self.request("DELETE", "_search/scroll", {"scroll_id": answer["_scroll_id"]})

    def _whole(self, answer: dict[str, Any]) -> dict[str, Any]:
        if "error" in answer:
            raise self.failure(answer.get("status", 500), answer["error"])
        shards = answer["_shards"]
        if answer.get("timed_out") or shards["successful"] < shards["total"]:
            raise Unavailable(f"{self.server} could search only some of its shards.")
        return answer

    def create_index(self, index: str, body: dict[str, Any]) -> bool:
        """Create an index with the URL's shards and replicas. False if it exists."""
        sizes = {f"number_of_{name}": count for name, count in self.endpoint.options.items()}
        try:
            self.request("PUT", index, {**body, "settings": {**body.get("settings", {}), **sizes}})
        except Rejected as error:
            if error.kind != "resource_already_exists_exception":
                raise
            return False
        return True

    def close(self) -> None:
        if not self._borrowed:
            self._transport.close()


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


def _nodes(endpoint: Endpoint, settings: Source) -> list[NodeConfig]:
    scheme, nodes = endpoint.scheme, endpoint.nodes
    if not nodes:
        scheme, nodes = "https", [_cloud_node(settings)]
    options: dict[str, Any] = {"http_compress": ELASTICSEARCH_COMPRESS(settings)}
    if scheme == "https":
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
