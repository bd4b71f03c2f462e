"""Reading one domain's cookies, where the public API can only walk the whole jar."""

from collections.abc import Iterable, Iterator
from http.cookiejar import Cookie

from scrapy.http.cookies import CookieJar

from scrapy_stormlike.errors import ConfigError

if not hasattr(CookieJar, "_cookies"):
    raise ConfigError("This Scrapy has no CookieJar._cookies. Upgrade scrapy-stormlike.")


def cookies_of(jar: CookieJar, domains: Iterable[str]) -> Iterator[Cookie]:
    for domain in domains:
        for by_name in jar._cookies.get(domain, {}).values():
            yield from by_name.values()


def is_unused(jar: CookieJar) -> bool:
    return not jar._cookies
