"""Cookies that are passed on through metadata, as in StormCrawler."""

from __future__ import annotations

import re
from email.utils import formatdate
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING, Any

from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.http.cookies import WrappedRequest, WrappedResponse

from scrapy_stormlike.core.runtime import METADATA_KEY, visit_of
from scrapy_stormlike.downloadermiddlewares.lending import LendingMiddleware
from scrapy_stormlike.settings.credentials import is_header
from scrapy_stormlike.settings.fetching import METADATA_COOKIES, PROTOCOL_PREFIX
from scrapy_stormlike.utils.urls import domain_of, host_of

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

_MOST = 50
_LONGEST = 4096
_RELATIVE_PATH = re.compile(r";\s*path\s*=(?!\s*/)[^;]*", re.I)
_LATEST = 253_402_300_799  # The end of the year 9999.


class _Policy(DefaultCookiePolicy):
    """What RFC 6265 adds: no Domain means this host only, and a public suffix is no Domain."""

    def __init__(self) -> None:
        super().__init__(strict_ns_domain=self.DomainStrictNonDomain)

    def set_ok(self, cookie: Cookie, request: Any) -> bool:
        return _is_within_site(cookie, request) and super().set_ok(cookie, request)

    def return_ok(self, cookie: Cookie, request: Any) -> bool:
        return _is_within_site(cookie, request) and super().return_ok(cookie, request)


def _is_within_site(cookie: Cookie, request: WrappedRequest) -> bool:
    site = domain_of(host_of(request.get_full_url()), private=True)
    return not cookie.domain_specified or len(cookie.domain.lstrip(".")) >= len(site)


class MetadataJar:
    """The jar that Scrapy uses, filled from Set-Cookie values and written back as such.

    A held cookie that names no host is for the host of `url`, and with no Path for all of it.
    """

    def __init__(self, held: list[str], url: str) -> None:
        self._jar = CookieJar(_Policy())
        self._url = url
        for cookie in self._parse(held, Response(url).urljoin("/")):
            if not cookie.domain_specified and (host := cookie.get_nonstandard_attr("Host")):
                # `http.cookiejar` files the cookies of a dotless host under `host.local`.
                cookie.domain = host if "." in host else f"{host}.local"
            self._jar.set_cookie(cookie)

    def receive(self, values: list[str]) -> None:
        for cookie in self._parse(values, self._url):
            self._jar.set_cookie_if_ok(cookie, _wrapped(self._url))

    def pairs(self) -> list[str]:
        """The `name=value` pairs to send."""
        self._jar.add_cookie_header(request := _wrapped(self._url))
        return str(request.get_header("Cookie", "")).split("; ")

    def values(self) -> list[str]:
        return [_set_cookie(cookie) for cookie in self._jar][-_MOST:]

    def _parse(self, values: list[str], url: str) -> list[Cookie]:
        usable = [v for v in values if len(v) <= _LONGEST and is_header("Cookie", v)]
        request = _wrapped(url)
        cookies: list[Cookie] = []
        for value in usable:  # One by one, so that a bad one costs only itself.
            # RFC 6265 ignores such a Path, whereas the jar would never send the cookie.
            headers = {"Set-Cookie": _RELATIVE_PATH.sub("", value)}
            response: Any = WrappedResponse(Response(url, headers=headers))
            cookies += self._jar.make_cookies(response, request)
        return [cookie for cookie in cookies if cookie.value is not None]


def _wrapped(url: str) -> Any:
    return WrappedRequest(Request(url))


def _set_cookie(cookie: Cookie) -> str:
    parts = [f"{cookie.name}={cookie.value}", f"Path={cookie.path.replace(';', '%3B')}"]
    if cookie.expires is not None:
        parts.append(f"Expires={formatdate(min(cookie.expires, _LATEST), usegmt=True)}")
    if cookie.secure:
        parts.append("Secure")
    parts.append(f"{'Domain' if cookie.domain_specified else 'Host'}={cookie.domain}")
    return "; ".join(parts)


class MetadataCookiesMiddleware(LendingMiddleware):
    """Belongs just after `CookiesMiddleware`, whose cookies win by name."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not METADATA_COOKIES(crawler.settings):
            raise NotConfigured
        self._key = PROTOCOL_PREFIX(crawler.settings) + "set-cookie"

    def process_request(self, request: Request) -> None:
        metadata = visit_of(request).metadata
        if not metadata.get(self._key):
            return
        jar = MetadataJar(metadata[self._key], request.url)
        metadata[self._key] = jar.values()
        request.meta[METADATA_KEY] = metadata
        self._lend_cookies(request, jar.pairs())

    def process_response(self, request: Request, response: Response) -> Response:
        self._take_back(request)
        if received := response.headers.getlist(b"Set-Cookie"):
            metadata = request.meta[METADATA_KEY] = visit_of(request).metadata
            jar = MetadataJar(metadata.get(self._key, []), request.url)
            jar.receive([value.decode(errors="replace") for value in received])
            metadata[self._key] = jar.values()
        return response
