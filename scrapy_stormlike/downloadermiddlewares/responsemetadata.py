"""Noting in a URL's metadata how its download went."""

from __future__ import annotations

import re
import time
from http import HTTPStatus
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scrapy import signals
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.httpobj import urlparse_cached

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.policy.credentials import looks_secret
from scrapy_stormlike.core.policy.secrets import private_headers
from scrapy_stormlike.core.runtime import METADATA_KEY, visit_of
from scrapy_stormlike.downloadermiddlewares.auth import secret_headers
from scrapy_stormlike.settings import fetching
from scrapy_stormlike.utils.urls import redact

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Headers, Response

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_OF_A_RESPONSE = ("fetch.statusCode", "fetch.byteLength", "fetch.loadingTime", "fetch.timeInQueues")
# A site must not be able to write the keys that steer the crawler.
_LIKE_OUR_KEYS = re.compile(r"\.|^_|^(set-header|depth)$", re.I)


class ResponseMetadataMiddleware(Component):
    """Belongs just below `HttpCompressionMiddleware`, to count decoded bytes."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._prefix = fetching.PROTOCOL_PREFIX(settings)
        self._store_heads = fetching.STORE_HEADERS(settings)
        self._secret = secret_headers(settings)
        self._sent_at: WeakKeyDictionary[Request, float] = WeakKeyDictionary()
        crawler.signals.connect(self._headers_received, signals.headers_received)
        if self._store_heads or fetching.HEADER_METADATA(settings):
            crawler.signals.connect(self._downloaded, signals.response_downloaded)

    def process_request(self, request: Request) -> None:
        visit = visit_of(request)
        visit.queued_at = visit.queued_at or time.monotonic()

    def process_response(self, request: Request, response: Response) -> Response:
        visit = visit_of(request)
        now = time.monotonic()
        sent_at = self._sent_at.pop(request, None) or now - request.meta.get("download_latency", 0)
        metadata = request.meta[METADATA_KEY] = visit.metadata
        metadata.pop("fetch.exception", None)
        metadata["fetch.statusCode"] = [str(response.status)]
        metadata["fetch.byteLength"] = [str(len(response.body))]
        metadata["fetch.loadingTime"] = [_millis(now - sent_at)]
        metadata["fetch.timeInQueues"] = [_millis(sent_at - (visit.queued_at or sent_at))]
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if not isinstance(exception, IgnoreRequest):
            metadata = request.meta[METADATA_KEY] = visit_of(request).metadata
            for key in _OF_A_RESPONSE:
                metadata.pop(key, None)
            metadata["fetch.exception"] = [type(exception).__name__]

    def _headers_received(self, request: Request) -> None:
        self._sent_at[request] = time.monotonic() - request.meta.get("download_latency", 0)

    def _downloaded(self, request: Request, response: Response) -> None:
        metadata, prefix = visit_of(request).metadata, self._prefix
        received = self._without_secrets(response.headers)
        for name, values in received.items():
            if not _LIKE_OUR_KEYS.search(name):
                metadata[prefix + name.lower()] = values
        if not self._store_heads:
            return
        url = urlparse_cached(request)
        version = response.protocol or "HTTP/1.1"
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        sent = {"Host": [url.netloc.rpartition("@")[2]]} | self._without_secrets(request.headers)
        private = private_headers(metadata)
        sent = {name: values for name, values in sent.items() if name.lower() not in private}
        status = f"{version} {response.status} {_PHRASES.get(response.status, '')}"
        metadata[prefix + "_request.headers_"] = [
            redact(_head(f"{request.method} {target} {version}", sent))
        ]
        metadata[prefix + "_response.headers_"] = [_head(status, received)]
        metadata[prefix + "_protocol_versions_"] = [version.lower()]
        ago = time.monotonic() - self._sent_at.get(request, time.monotonic())
        metadata[prefix + "_request.time_"] = [_millis(time.time() - ago)]
        if response.ip_address:
            metadata[prefix + "_response.ip_"] = [str(response.ip_address)]

    def _without_secrets(self, headers: Headers) -> dict[str, list[str]]:
        return {
            name: [value.decode("latin-1") for value in values]
            for key, values in headers.items()
            if not looks_secret(name := key.decode("latin-1")) and name.lower() not in self._secret
        }


def _millis(seconds: float) -> str:
    return str(max(0, int(seconds * 1000)))


def _head(first_line: str, headers: dict[str, list[str]]) -> str:
    lines = [f"{name}: {value}" for name, values in headers.items() for value in values]
    return "\r\n".join([first_line, *lines, "", ""])
