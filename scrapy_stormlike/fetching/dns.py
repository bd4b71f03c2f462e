"""Looking names up as Scrapy does."""

from functools import lru_cache
from ipaddress import ip_address
from typing import Any, cast

from scrapy.resolver import dnscache
from scrapy.utils.defer import maybe_deferred_to_future


@lru_cache(maxsize=10_000)
def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


async def resolve(host: str) -> str:
    """The address that Scrapy would connect to. Raises Twisted's `DNSLookupError`."""
    from twisted.internet import reactor

    if _is_address(host):
        return host
    if isinstance(cached := dnscache.get(host), str):
        return cached
    address: str = await maybe_deferred_to_future(cast("Any", reactor).resolve(host))
    return address
