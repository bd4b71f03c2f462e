"""Headers that are on a request only while it is being sent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from scrapy_stormlike.core.component import Component

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response


class LendingMiddleware(Component):
    """Takes its headers back before a redirect, a retry, a callback or the store can copy them."""

    def __init__(self, crawler: Crawler) -> None:
        self._replaced: WeakKeyDictionary[Request, dict[str, list[bytes]]] = WeakKeyDictionary()

    def _lend(self, request: Request, headers: Mapping[str, Any]) -> None:
        # A request that was sent back to wait for its host comes by again with the loan on it.
        replaced = self._replaced.setdefault(request, {})
        for name, value in headers.items():
            replaced.setdefault(name, request.headers.getlist(name))
            request.headers[name] = value

    def _lend_cookies(self, request: Request, pairs: Iterable[str]) -> None:
        """Add `name=value` pairs to the request's own cookies, which win by name."""
        header = request.headers.get(b"Cookie")
        own = header.split(b"; ") if header else []
        taken = {pair.partition(b"=")[0].decode(errors="replace") for pair in own}
        if more := [p.encode() for p in pairs if p and p.partition("=")[0].strip() not in taken]:
            self._lend(request, {"Cookie": b"; ".join(own + more)})

    def _take_back(self, request: Request) -> None:
        for name, values in self._replaced.pop(request, {}).items():
            if values:
                request.headers[name] = values
            else:
                request.headers.pop(name, None)

    def process_response(self, request: Request, response: Response) -> Response:
        self._take_back(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._take_back(request)
