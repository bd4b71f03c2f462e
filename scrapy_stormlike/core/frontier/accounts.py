"""Telling apart crawls whose arguments differ only in secrets, which no name may give away."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from hashlib import scrypt
from itertools import count
from secrets import token_hex

from scrapy_stormlike.core.frontier.records import is_transient, live_workers
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.batching import batches

_ACCOUNT = "account"


def account_name(connect: Callable[[str], Store], name: str, secret: str, former: str) -> str:
    """`name`, or `name#2` and so on: the crawl that belongs to `secret`, which is made if new.

    Each crawl holds a salted, slow hash of its secret, so an export takes that along. A crawl that
    is stored as `former` is moved to the result.
    """

    @cache
    def hashed(salt: str) -> str:
        data = secret.encode(errors="surrogatepass")
        return scrypt(data, salt=salt.encode(), n=2**14, r=8, p=1).hex()

    def account(crawl: str, new_salt: str | None = None) -> list[str] | None:
        with connect(crawl) as store:
            if new_salt:
                store.swap_value(_ACCOUNT, [new_salt, hashed(new_salt)], None)
            value = store.get_values([_ACCOUNT]).get(_ACCOUNT)
            return value.data if value else None

    def find(taken: list[str]) -> str:
        salt = token_hex(16)
        for crawl in taken:
            if stored := account(crawl):
                salt = stored[0]  # Sharing it keeps this search to one slow hash.
                if hashed(salt) == stored[1]:
                    return crawl
        names = (name if number == 1 else f"{name}#{number}" for number in count(1))
        # Workers that race try the same names, and all accept whoever came first.
        free = ((crawl, account(crawl, salt)) for crawl in names if crawl not in taken)
        return next(crawl for crawl, stored in free if stored and hashed(stored[0]) == stored[1])

    with connect("") as store:
        crawls = store.crawls()
    found = find([crawl for crawl in crawls if re.fullmatch(rf"{re.escape(name)}(#\d+)?", crawl)])
    if former in crawls and former != found:
        with connect(former) as source, connect(found) as target:
            _move(source, target)
    return found


def _move(source: Store, target: Store) -> None:
    """It overwrites nothing and removes last, so it may be repeated after a kill."""
    if live_workers(source):
        raise ConfigError(
            "This crawl gets a name without its secret arguments, but workers of an earlier "
            "version still run it. Stop them first."
        )
    for name, value in source.list_values("").items():
        if not is_transient(name):
            target.swap_value(name, value.data, None)
    for rows in batches(source.scan()):
        target.add(rows)
    source.reset()
