"""Looking names up as Scrapy does."""

from collections import Counter
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, cast

from scrapy.resolver import dnscache
from scrapy.utils.defer import maybe_deferred_to_future

pending = Counter[str]()
"""The names that are being looked up. Like Scrapy's resolver, it is the whole process's."""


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
    pending[host] += 1
    try:
        address: str = await maybe_deferred_to_future(cast("Any", reactor).resolve(host))
    finally:
        pending[host] -= 1
        if not pending[host]:
            del pending[host]
    return address
