"""The crawl as the frontier sees it, read from the settings once."""

from __future__ import annotations

import math
from dataclasses import dataclass

from scrapy_stormlike.settings import crawl, politeness
from scrapy_stormlike.settings.declare import Source


@dataclass(frozen=True)
class CrawlConfig:
    """Each field is the setting of its name."""

    buffer_timeout: float
    continuous: bool
    host_budget: int
    lease: float
    max_hosts: int
    query_delay: float
    query_hosts: int
    query_urls: int
    query_urls_per_host: int
    seen_cache_size: int
    concurrent_requests: float

    @classmethod
    def of(cls, settings: Source) -> CrawlConfig:
        return cls(
            buffer_timeout=crawl.BUFFER_TIMEOUT(settings),
            continuous=crawl.CONTINUOUS(settings),
            host_budget=politeness.HOST_BUDGET(settings),
            lease=crawl.LEASE(settings),
            max_hosts=crawl.MAX_HOSTS(settings),
            query_delay=crawl.QUERY_DELAY(settings),
            query_hosts=crawl.QUERY_HOSTS(settings),
            query_urls=crawl.QUERY_URLS(settings),
            query_urls_per_host=crawl.QUERY_URLS_PER_HOST(settings),
            seen_cache_size=crawl.SEEN_CACHE_SIZE(settings),
            concurrent_requests=int(settings.get("CONCURRENT_REQUESTS") or 0) or math.inf,
        )

    @property
    def lease_ms(self) -> int:
        return round(self.lease * 1000)
