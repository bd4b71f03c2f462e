"""Spreading requests over a list of proxies."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakSet

from scrapy.exceptions import NotConfigured

from scrapy_stormlike.downloadermiddlewares.lending import LendingMiddleware
from scrapy_stormlike.settings import resources
from scrapy_stormlike.settings.fetching import PROXIES, PROXY_FILE, PROXY_ROTATION
from scrapy_stormlike.settings.proxies import read_proxies, rotate

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler


class ProxyMiddleware(LendingMiddleware):
    """Belongs just before `HttpProxyMiddleware`. A retry gets the next proxy."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        proxies = PROXIES(settings)
        if name := PROXY_FILE(settings):
            name = resources.locate(name, settings)
            proxies += read_proxies(resources.read_text(name), name)
        if not proxies:
            raise NotConfigured
        self._proxies = rotate(proxies, PROXY_ROTATION(settings))
        self._routed: WeakSet[Request] = WeakSet()

    def process_request(self, request: Request) -> None:
        if "proxy" in request.meta or not request.url.startswith(("http:", "https:")):
            return
        proxy = next(self._proxies)
        self._routed.add(request)
        request.meta["proxy"] = proxy.url
        if proxy.authorization:
            self._lend(request, {"Proxy-Authorization": proxy.authorization})

    def _take_back(self, request: Request) -> None:
        super()._take_back(request)
        if request in self._routed:
            self._routed.remove(request)
            request.meta.pop("proxy", None)
            request.meta.pop("_auth_proxy", None)
