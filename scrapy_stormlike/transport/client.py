"""`StormSpider`'s HTTP/1.1 client, on Twisted's connections and TLS.

Twisted's own client refuses responses that browsers show, and takes twice the CPU.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from twisted.web import http_headers

from scrapy_stormlike._internals.wire import Arrival
from scrapy_stormlike.transport.pool import Pool

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler

_START = re.compile(r"[\w!#$%&'*+.^`|~-]+ [!-~]+", re.A)


class Client:
    """What the downloads of one handler share."""

    def __init__(self, crawler: Crawler, most_idle: int) -> None:
        self.crawler = crawler
        self.pool = Pool(most_idle)
        settings, spider = crawler.settings, crawler.spider
        self.maxsize = getattr(spider, "download_maxsize", settings.getint("DOWNLOAD_MAXSIZE"))
        self.warnsize = getattr(spider, "download_warnsize", settings.getint("DOWNLOAD_WARNSIZE"))
        self.fails_on_loss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self.logs_tls = settings.getbool("DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING")
        self.arrival: Arrival | None = None
        """What the `headers_received` signal is about, while it is being sent."""


def message_of(request: Request, target: str, authority: str, *, is_for_proxy: bool) -> bytes:
    if not _START.fullmatch(start := f"{request.method} {target}"):
        raise ValueError(f"Invalid request line {start!r}")
    lines = [f"{start} HTTP/1.1".encode()]
    if request.body or request.method in {"POST", "PUT"}:
        lines.append(b"Content-Length: %d" % len(request.body))
    fields = tuple((name, *values) for name, values in dict.items(request.headers))
    lines += _header_lines(fields, is_for_proxy)
    if b"Host" not in request.headers:
        lines.append(f"Host: {authority}".encode("ascii"))
    return b"\r\n".join([*lines, b"", request.body])


@lru_cache(16)
def _header_lines(fields: tuple[tuple[bytes, ...], ...], is_for_proxy: bool) -> list[bytes]:
    # These check the names, and keep each value on its line.
    headers = http_headers.Headers({name: values for name, *values in fields})
    return [
        b"%b: %b" % (name, value)
        for name, values in headers.getAllRawHeaders()
        if name != b"Content-Length" and (is_for_proxy or name != b"Proxy-Authorization")
        for value in values
    ]
