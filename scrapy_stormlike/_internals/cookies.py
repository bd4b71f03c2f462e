"""Reading one domain's cookies, where the public API can only walk the whole jar."""

from collections.abc import Iterable, Iterator
from http.cookiejar import Cookie

from scrapy.http.cookies import CookieJar

from scrapy_stormlike._internals import require

require(CookieJar(), "_cookies")


def cookies_of(jar: CookieJar, domains: Iterable[str]) -> Iterator[Cookie]:
    for domain in domains:
        for by_name in jar._cookies.get(domain, {}).values():
            yield from by_name.values()


def is_unused(jar: CookieJar) -> bool:
    return not jar._cookies
