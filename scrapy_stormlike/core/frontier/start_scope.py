"""The part of a crawl that a start which names seeds leaves to other starts."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.utils.urls import domain_of, host_of


@dataclass
class Sites:
    hosts: set[str] = field(default_factory=set)
    domains: set[str] = field(default_factory=set)

    def update(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            if host not in self.hosts:
                self.hosts.add(host)
                self.domains.add(domain_of(host, private=True))

    def covers(self, host: str, *, by_domain: bool) -> bool:
        return host in self.hosts or (by_domain and domain_of(host, private=True) in self.domains)


@dataclass
class StartScope:
    """Leaves out the sites that only `others` name. What is in nobody's scope is everybody's."""

    own: Sites
    """It grows until `start()` has ended."""
    others: Collection[Sites]
    by_domain: bool
    queues_are_hosts: bool
    allowed_domains: tuple[str, ...] = ()
    """Each with a dot in front. They widen the start's own scope."""
    _narrows: tuple[tuple[int, ...], bool] = ((), False)
    is_complete: bool = False

    def __bool__(self) -> bool:
        """Whether it may leave anything out. A worker that takes everything reads faster."""
        sizes = tuple(len(sites.hosts) for sites in self.others)
        if not self.is_complete:
            return any(sizes)
        if sizes != self._narrows[0]:
            self._narrows = sizes, any(self._leaves(h) for s in self.others for h in set(s.hosts))
        return self._narrows[1]

    def _leaves(self, host: str) -> bool:
        if self.own.covers(host, by_domain=self.by_domain):
            return False
        if f".{host}".endswith(self.allowed_domains):
            return False
        return any(sites.covers(host, by_domain=True) for sites in self.others)

    def takes_host(self, queue: str) -> bool:
        return not (self.queues_are_hosts and self._leaves(queue))

    def takes(self, row: UrlRecord) -> bool:
        return not self._leaves(host_of(row.url))
