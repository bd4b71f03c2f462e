"""Solr and SolrCloud, over plain HTTP."""

from __future__ import annotations

import io
import json
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable
from scrapy_stormlike.settings.connections import SERVER_TIMEOUT, SERVER_VERIFY_TLS
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.stores.clients.endpoint import (
    Endpoint,
    Rejected,
    connection_failure,
    http_failure,
    quieten_libraries,
    tls_context,
)
from scrapy_stormlike.stores.clients.versions import refuse_older

CONFIGSETS = Path(__file__).parents[2] / "data" / "solr"
_EXAMPLE = "solr+http://localhost:8983/solr/NAME"
_CREATE_ATTEMPTS = 20


def quoted(value: str) -> str:
    """`value` as one term of a Lucene query."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


class SolrClient:
    """Blocking and safe across threads. It raises only this package's errors. A request that
    finds a node down is repeated on the others. "Core" also stands for a collection."""

    def __init__(self, url: str, settings: Source) -> None:
        self.endpoint = endpoint = Endpoint.parse(url, http_port=8983, example=_EXAMPLE)
        if not endpoint.nodes or not endpoint.path:
            raise ConfigError(f"A Solr URL needs a host, a path and a name. Use {_EXAMPLE}.")
        self.name = endpoint.name
        """The core, or the prefix of cores, that the URL names."""
        self._bases = [origin + endpoint.path for origin in endpoint.origins]
        self.server = f"Solr at {', '.join(self._bases)}"
        """For messages."""
        self._headers = {"authorization": endpoint.authorization} if endpoint.authorization else {}
        tls: dict[str, Any] = {}
        if endpoint.scheme == "https":
            required = "CERT_REQUIRED" if SERVER_VERIFY_TLS(settings) else "CERT_NONE"
            tls = {"ssl_context": tls_context(settings), "cert_reqs": required}
        self._pool = urllib3.PoolManager(
            maxsize=4, retries=False, timeout=SERVER_TIMEOUT(settings), **tls
        )
        quieten_libraries()

    def request(self, path: str, params: Mapping[str, Any] | None = None, body: Any = None) -> Any:
        """POST to a path such as `NAME/select`, and return the JSON answer.

        A list in `params` repeats the parameter. `body` is JSON data or bytes. A 4xx raises
        `Rejected`, except that a 404 does so only if the core is certainly not there.
        """
        try:
            return self._request(path, params or {}, body)
        except Rejected as error:
            if error.status not in (404, 405):  # Solr 10 answers a POST to nowhere with 405.
                raise
            core = path.strip("/").partition("/")[0]
            # A node that is starting or stopping does not know its cores either.
            if core == "admin" or self.exists(core):
                raise Unavailable(f"{self.server} does not serve /{path} now.") from None
            raise Rejected(f"{self.server} has no core or collection {core}.", 404) from None

    def _request(self, path: str, params: Mapping[str, Any], body: Any) -> Any:
        # Solr would expand ${...} inside values.
        query = urlencode({**params, "wt": "json", "expandMacros": "false"}, doseq=True)
        if body is None:
            kind, body, query = "application/x-www-form-urlencoded; charset=UTF-8", query, ""
        elif isinstance(body, bytes):
            kind = "application/octet-stream"
        else:
            kind, body = "application/json", json.dumps(body, separators=(",", ":"))
        target = f"/{path.lstrip('/')}" + (f"?{query}" if query else "")
        *others, last = bases = self._bases
        for position, base in enumerate(others, 1):
            try:
                return self._send(base + target, kind, body)
            except Unavailable:
                self._bases = bases[position:] + bases[:position]
        return self._send(last + target, kind, body)

    def _send(self, url: str, kind: str, body: str | bytes) -> Any:
        headers = {**self._headers, "content-type": kind}
        try:
            response = self._pool.request("POST", url, body=body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise connection_failure(self.server, error) from None
        try:
            answer = json.loads(response.data)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            if response.status < 300:
                raise ConfigError(f"{self.server} answers like another kind of server.")
            raise http_failure(self.server, response.status, response.reason or "")
        if response.status >= 300:
            problem = answer.get("error", answer)
            reason = problem.get("msg", problem) if isinstance(problem, dict) else problem
            raise http_failure(self.server, response.status, reason)
        if answer.get("responseHeader", {}).get("partialResults"):
            raise Unavailable(f"{self.server} could search only some of its shards.")
        return answer

    def scroll(self, core: str, params: Mapping[str, Any], key: str) -> Iterator[dict[str, Any]]:
        """Every document that matches, in order of the unique field `key`."""
        mark, params = "*", {"q": "*:*", "rows": 1000, **params, "sort": f"{key} asc"}
        while True:
            answer = self.request(f"{core}/select", {**params, "cursorMark": mark})
            yield from answer["response"]["docs"]
            if answer["nextCursorMark"] == mark:
                return
            mark = answer["nextCursorMark"]

    @cached_property
    def _system(self) -> Any:
        return self.request("admin/info/system")

    @property
    def is_cloud(self) -> bool:
        return bool(self._system.get("mode") == "solrcloud")

    def check_version(self) -> None:
        version = self._system.get("lucene", {}).get("solr-spec-version", "")
        refuse_older(self.server, "Solr", version)

    def exists(self, core: str) -> bool:
        if self.is_cloud:
            names = self.request("admin/collections", {"action": "LIST"})["collections"]
            aliases = self.request("admin/collections", {"action": "LISTALIASES"})
            return core in names or core in aliases.get("aliases", {})
        answer = self.request("admin/cores", {"core": core, "indexInfo": "false"})
        if failure := answer.get("initFailures", {}).get(core):
            raise http_failure(self.server, 500, f"{core} failed to load: {failure}")
        return bool(answer["status"].get(core))

    def create(self, core: str, configset: str) -> bool:
        """Create a core from one of the shipped configsets. False if it exists."""
        for attempts_left in reversed(range(_CREATE_ATTEMPTS)):
            if self.exists(core):
                break
            self.check_version()
            try:
                if self.is_cloud:
                    self._create_collection(core, configset)
                else:
                    self._create_core(core, configset)
            except (Rejected, Unavailable) as error:
                # Workers that start together race to create it.
                if not attempts_left or "already" not in str(error).lower():
                    raise
                time.sleep(0.5)
            else:
                return True
        return False

    def _create_core(self, core: str, configset: str) -> None:
        try:
            self.request("admin/cores", {"action": "CREATE", "name": core, "configSet": configset})
        except (Rejected, Unavailable) as error:
            if "Could not load configuration" not in str(error):
                raise
            with suppress(StorageError):  # Solr remembers the failure until told not to.
                self.request("admin/cores", {"action": "UNLOAD", "core": core})
            raise ConfigError(
                f"{self.server} lacks the configset {configset}. Copy {CONFIGSETS / configset} "
                "into the folder `configsets` of its Solr home."
            ) from None

    def _create_collection(self, core: str, configset: str) -> None:
        """Each collection gets its own copy of the configset, to change as it needs.

        The copy's name ends in a digest of its files, so it replaces no configset of the user's.
        """
        digest = sha256()
        conf = CONFIGSETS / configset / "conf"
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for file in filter(Path.is_file, sorted(conf.rglob("*"))):
                archive.writestr(file.relative_to(conf).as_posix(), file.read_bytes())
                digest.update(file.read_bytes())
        copy = f"{core}.stormlike-{digest.hexdigest()[:12]}"
        upload = {"action": "UPLOAD", "name": copy, "overwrite": "true"}
        self.request("admin/configs", upload, buffer.getvalue())
        options = self.endpoint.options
        collection = {
            "action": "CREATE",
            "name": core,
            "collection.configName": copy,
            "numShards": options.get("shards", 1),
            "replicationFactor": options.get("replicas", 0) + 1,
        }
        self.request("admin/collections", collection)

    def close(self) -> None:
        self._pool.clear()
