"""Cutting bodies that are too long or too slow, instead of failing their requests."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

from scrapy import signals
from scrapy.exceptions import StopDownload
from scrapy.http import TextResponse
from scrapy.responsetypes import responsetypes

from scrapy_stormlike.model import first, flag
from scrapy_stormlike.policy.bodies import decode, is_document, is_stream
from scrapy_stormlike.runtime import Runtime, visit_of
from scrapy_stormlike.settings import fetching

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Headers, Response

TRIMMED_KEY = "stormlike_trimmed"
"""In `Request.meta`: why the body was cut, from the moment that is known."""

_SHARE_OF_TIMEOUT = 0.8
_STREAM_SAMPLE = 1 << 16
# Brotli and Zstandard may need a whole block before they give any output.
_KEPT_TO_SNIFF = 1 << 18


def as_limit(setting: int) -> float:
    return math.inf if setting < 0 else setting


@dataclass(slots=True)
class _Download:
    limit: float
    document_limit: float
    deadline: float = math.inf
    content_type: bytes = b""
    encoding: bytes = b""
    received: int = 0
    start: bytes = b""

    def widen(self, start: bytes | None) -> bool:
        """Take up the larger limit, if the body that starts like this is due it."""
        if self.limit >= self.document_limit or not is_document(self.content_type, start or b""):
            return False
        self.limit = self.document_limit
        return True


class Trimmer:
    """Stops the downloads it watches at their limits. Use through `Runtime.shared`."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._decodes = crawler.settings.getbool("COMPRESSION_ENABLED")
        self._maxsize_is_default = not crawler.settings.getpriority("DOWNLOAD_MAXSIZE")
        self._downloads: WeakKeyDictionary[Request, _Download] = WeakKeyDictionary()
        self._listening = False

    def watch(self, request: Request, limit: float, document_limit: float = 0) -> None:
        if request in self._downloads:
            return
        if not self._listening:
            self._crawler.signals.connect(self._headers_received, signals.headers_received)
            self._crawler.signals.connect(self._bytes_received, signals.bytes_received)
            self._listening = True
        self._downloads[request] = _Download(limit, document_limit)
        if self._maxsize_is_default and max(limit, document_limit) < math.inf:
            # Otherwise a huge Content-Length fails the request before there is anything to cut.
            request.meta.setdefault("download_maxsize", 0)

    def finish(self, request: Request, response: Response) -> Response:
        """The response, decoded and within its limit."""
        download = self._downloads.pop(request, None)
        if download is None:
            return response
        self._restore_maxsize(request)
        download.content_type = response.headers.get(b"Content-Type") or b""
        encoding = (
            b",".join(response.headers.getlist(b"Content-Encoding")) if self._decodes else b""
        )
        decoded = decode(response.body, encoding, download.limit) if encoding else None
        body = response.body if decoded is None else decoded
        if len(body) > download.limit and download.widen(body) and decoded is not None:
            body = decode(response.body, encoding, download.limit) or b""
        if len(body) > download.limit:
            body = body[: int(download.limit)]
            request.meta.setdefault(TRIMMED_KEY, "length")
        if decoded is not None:
            return self._decoded(response, body)
        return response if body is response.body else response.replace(body=body)

    def _restore_maxsize(self, request: Request) -> None:
        """It also bounds whatever is left for Scrapy to decompress."""
        if self._maxsize_is_default and request.meta.get("download_maxsize") == 0:
            del request.meta["download_maxsize"]

    def _decoded(self, response: Response, body: bytes) -> Response:
        assert self._crawler.stats
        self._crawler.stats.inc_value("httpcompression/response_bytes", len(body))
        self._crawler.stats.inc_value("httpcompression/response_count")
        cls = responsetypes.from_args(headers=response.headers, url=response.url, body=body)
        if isinstance(response, TextResponse) and not issubclass(cls, TextResponse):
            cls = type(response)
        guess_again: dict[str, Any] = {"encoding": None} if issubclass(cls, TextResponse) else {}
        response = response.replace(cls=cls, body=body, **guess_again)
        del response.headers[b"Content-Encoding"]
        return response

    def _headers_received(self, request: Request, headers: Headers) -> None:
        if (download := self._downloads.get(request)) is None:
            return
        download.content_type = headers.get(b"Content-Type") or b""
        download.encoding = b",".join(headers.getlist(b"Content-Encoding"))
        if is_stream(download.content_type) and b"Content-Length" not in headers:
            download.limit = min(download.limit, _STREAM_SAMPLE)
        if timeout := request.meta.get("download_timeout"):
            left = timeout - request.meta.get("download_latency", 0)
            download.deadline = time.monotonic() + _SHARE_OF_TIMEOUT * left

    def _bytes_received(self, request: Request, data: bytes) -> None:
        if (download := self._downloads.get(request)) is None:
            return
        if download.received < _KEPT_TO_SNIFF:
            self._restore_maxsize(request)
            download.start += data
        download.received += len(data)
        if download.received > download.limit:
            start, encoding = download.start, download.encoding
            download.widen(decode(start, encoding, 0) if encoding else start)
        if download.received > download.limit:
            request.meta[TRIMMED_KEY] = "length"
        elif time.monotonic() > download.deadline:
            request.meta[TRIMMED_KEY] = "time"
        else:
            return
        raise StopDownload(fail=False)


class ContentLimitMiddleware:
    """Belongs between `HttpCompressionMiddleware` and `RedirectMiddleware`."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._stats = crawler.stats
        self._trimmer = Runtime.of(crawler).shared(Trimmer)
        self._limit = as_limit(fetching.CONTENT_LIMIT(settings))
        self._document_limit = as_limit(fetching.DOCUMENT_LIMIT(settings))
        self._key = fetching.PROTOCOL_PREFIX(settings) + "http.trimmed"
        self._reason_key = self._key + ".reason"

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        metadata = visit_of(request).metadata
        request.meta.pop(TRIMMED_KEY, None)
        metadata.pop(self._key, None)
        metadata.pop(self._reason_key, None)
        limit, document_limit = self._limit, self._document_limit
        if own := first(metadata, "http.content.limit"):
            with suppress(ValueError):
                limit, document_limit = as_limit(int(own)), 0
        if flag(metadata, "isSitemap") or flag(metadata, "isFeed"):
            limit = max(limit, document_limit)
        if limit < math.inf:
            self._trimmer.watch(request, limit, document_limit)

    def process_response(self, request: Request, response: Response) -> Response:
        response = self._trimmer.finish(request, response)
        reason = request.meta.get(TRIMMED_KEY) or ("dataloss" in response.flags and "disconnect")
        if reason:
            response.flags.append("trimmed")
            metadata = visit_of(request).metadata
            metadata[self._key], metadata[self._reason_key] = ["true"], [reason]
            assert self._stats
            self._stats.inc_value(f"stormlike/trimmed/{reason}")
        return response
