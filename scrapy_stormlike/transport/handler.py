"""Scrapy's HTTP/1.1 download handler, with a say in where connections go."""

from __future__ import annotations

import time
from base64 import b64decode
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.settings import SETTINGS_PRIORITIES
from twisted.internet.endpoints import TCP4ClientEndpoint, TCP6ClientEndpoint, wrapClientTLS

from scrapy_stormlike._internals.downloader import lend_buffers
from scrapy_stormlike._internals.http11 import Connections
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.downloadermiddlewares.addresses import AddressGuard
from scrapy_stormlike.downloadermiddlewares.auth import confidential_requests
from scrapy_stormlike.fetching.buffers import Buffers
from scrapy_stormlike.model import ReadyMade
from scrapy_stormlike.settings.fetching import DNS_TTL
from scrapy_stormlike.transport.socks import SocksEndpoint, Target
from scrapy_stormlike.transport.tls import VerifyingPolicy
from scrapy_stormlike.utils.exhaustion import spare_files

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

_MOST_IDLE = 4096


def _idle_allowance() -> int:
    """Each of the two schemes has a handler, and two thirds of the files are for requests."""
    return min(spare_files() // 6, _MOST_IDLE)


class DownloadHandler(HTTP11DownloadHandler):
    """Adds SOCKS5, connects to the address that was checked, and lets connections grow old."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._checked = Runtime.of(crawler).shared(AddressGuard).checked
        self._lifetime = max(1.0, DNS_TTL(settings))
        self._default_bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        lenient = issubclass(crawler.spidercls, ReadyMade)
        self._connections = Connections(self, self._route, _idle_allowance(), lenient=lenient)
        self._buffers = Runtime.of(crawler).shared(Buffers)
        lend_buffers(self, self._buffers.buffer_for)
        tls_priority = settings.getpriority("DOWNLOADER_CLIENTCONTEXTFACTORY") or 0
        has_own_tls = tls_priority > SETTINGS_PRIORITIES["addon"]
        verifies = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        verifying = VerifyingPolicy(settings)
        self._usual_tls = (
            verifying if verifies and not has_own_tls else self._connections.tls_policy
        )
        is_chosen = verifies or bool(settings.getpriority("DOWNLOAD_VERIFY_CERTIFICATES"))
        self._confidential_tls = self._usual_tls if is_chosen else verifying
        self._confidential = Runtime.of(crawler).shared(confidential_requests)
        # Scrapy asks the pool for a connection before its first `await`.
        self._request: Request | None = None
        self._socks: tuple[str, bytes | None] | None = None

    async def download_request(self, request: Request) -> Response:
        return await self._buffers.receive(request, self._download(request))

    async def _download(self, request: Request) -> Response:
        self._request, self._socks = request, None
        is_confidential = self._confidential and request in self._confidential
        self._connections.tls_policy = (
            self._confidential_tls if is_confidential else self._usual_tls
        )
        proxy = request.meta.get("proxy")
        if not proxy or not proxy.startswith(("socks5://", "socks5h://")):
            return await super().download_request(request)
        # To Scrapy it must look like a direct request.
        login = request.headers.get(b"Proxy-Authorization")
        self._socks = request.meta.pop("proxy"), login
        request.headers.pop(b"Proxy-Authorization", None)
        try:
            return await super().download_request(request)
        finally:
            request.meta["proxy"] = proxy
            if login:
                request.headers[b"Proxy-Authorization"] = login

    def _route(self, key: tuple[Any, ...], endpoint: Any) -> tuple[tuple[Any, ...], Any]:
        request, self._request = self._request, None
        assert request is not None
        # A busy connection would otherwise stay with a host's old address for ever.
        key += (time.monotonic() // self._lifetime, self._socks)
        # One that was not checked must not come to carry credentials.
        key += (self._connections.tls_policy is self._usual_tls,)
        address = self._checked.pop(request, None)
        if request.meta.get("proxy") or not (address or self._socks):
            return key, endpoint
        scheme, host, port = key[:3]
        if self._socks:
            proxy, login = urlsplit(self._socks[0]), self._socks[1]
            user, _, password = b64decode(login.split()[-1] if login else b"").partition(b":")
            endpoint = SocksEndpoint(
                self._tcp(request, proxy.hostname or "", proxy.port or 1080),
                Target(host.decode(), port, (user, password) if login else None),
            )
        elif address:
            endpoint = self._tcp(request, address, port)
        if scheme == b"https":
            creator = self._connections.tls_policy.creatorForNetloc(host, port)
            endpoint = wrapClientTLS(creator, endpoint)
        return key, endpoint

    def _tcp(self, request: Request, host: str, port: int) -> Any:
        from twisted.internet import reactor

        bind = request.meta.get("bindaddress") or self._default_bind
        kind: Any = TCP6ClientEndpoint if ":" in host else TCP4ClientEndpoint
        timeout = request.meta.get("download_timeout") or 30
        return kind(reactor, host, port, timeout, (bind, 0) if isinstance(bind, str) else bind)
