"""Seeds as rows, and the scope that they set for every worker."""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from scrapy_stormlike.model import Outlink, Row
from scrapy_stormlike.policy.transitions import Schedule, Transitions
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.politeness import QUEUE_MODE
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.urls import digest, domain_of, host_of, url_key

_SCOPE = "scope/"
_SCOPE_VERSION = "scope"
_LOOKUPS_AT_ONCE = 32


@lru_cache(maxsize=50_000)
def address_of(host: str) -> str:
    try:
        return min(str(info[4][0]) for info in socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return host


def queue_namer(settings: Source) -> Callable[[str], str]:
    """A function from a URL to the name of its queue. In `ip` mode it blocks."""
    mode = QUEUE_MODE(settings)
    if mode == "ip":
        return lambda url: address_of(host_of(url))
    return host_of if mode == "host" else lambda url: domain_of(host_of(url))


def name_queues(rows: Iterable[Row]) -> None:
    """Put the rows that have no queue yet in that of their address."""
    if waiting := [(row, host_of(row.url)) for row in rows if not row.host]:
        hosts = list({host for _, host in waiting})
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            addresses = dict(zip(hosts, pool.map(address_of, hosts), strict=True))
        for row, host in waiting:
            row.host = addresses[host]


def quick_queue_namer(settings: Source) -> Callable[[str], str]:
    """Like `queue_namer`, but leaves what would block to `name_queues`."""
    return (lambda url: "") if QUEUE_MODE(settings) == "ip" else queue_namer(settings)


def seed_row(seed: Outlink, queue: str, transitions: Transitions, schedule: Schedule) -> Row:
    row = Row(url_key(seed.url), queue, seed.url, private={"seed": True})
    if seed.metadata:
        row.private["given"] = sorted(seed.metadata)
    return transitions.discovered(row, seed.metadata, schedule)


class SeedHosts:
    """A copy of the hosts that were seeded. It only grows."""

    def __init__(self) -> None:
        self.hosts: set[str] = set()
        self.domains: set[str] = set()
        self._version: object = None
        self._chunks: set[str] = set()
        self._stored: set[str] = set()

    def expect(self, url: str) -> None:
        """Count a seed's host at once. It is stored with the seed's row."""
        self.note([host_of(url)])

    def note(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self.hosts.add(host)
            self.domains.add(domain_of(host, private=True))

    def refresh(self, store: Store) -> None:
        value = store.get_values([_SCOPE_VERSION]).get(_SCOPE_VERSION)
        if value is not None and value.data != self._version:
            for name, chunk in store.list_values(_SCOPE).items():
                if name not in self._chunks:
                    self.note(chunk.data)
                    self._stored.update(chunk.data)
                    self._chunks.add(name)
            self._version = value.data

    def add(self, store: Store, urls: Iterable[str]) -> None:
        """Widen the scope. Call it before the rows are added, so none is fetched without it."""
        if hosts := sorted({host_of(url) for url in urls} - self._stored):
            name = digest(*hosts)
            store.put_values({_SCOPE + name: hosts})
            store.put_values({_SCOPE_VERSION: name})
            self.note(hosts)
            self._stored.update(hosts)
