"""The base of our middlewares, pipelines and extensions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from scrapy.crawler import Crawler


class Component:
    def __init__(self, crawler: Crawler) -> None:
        """May raise `NotConfigured`."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)
