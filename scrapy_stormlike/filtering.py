"""A crawler's filter chains. Components share them through `Runtime.shared`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy_stormlike import urlfilters
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.urlfilters import Rejection, UrlFilterChain
from scrapy_stormlike.urls import redact

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

logger = logging.getLogger(__name__)

_MAX_COUNTED_RULES = 200
_MAX_RULE_LENGTH = 80


def url_filters(crawler: Crawler) -> UrlFilterChain:
    chain = urlfilters.load_chain(crawler.settings, ready_made=_ready_made(crawler))
    chain.on_rejection = _RejectionCounter(crawler).count
    return chain


def current_url_filters(settings: Source, *, ready_made: bool) -> UrlFilterChain:
    """The chain with today's live rules, for commands."""
    return urlfilters.load_chain(settings, ready_made=ready_made)


def _ready_made(crawler: Crawler) -> bool:
    from scrapy_stormlike.spider import StormSpider

    return issubclass(crawler.spidercls, StormSpider)


class _RejectionCounter:
    """Counts by rule, under a bounded number of names, and logs each rule's first victim."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._stat_names: dict[tuple[str, str], str] = {}

    def count(self, url: str, rejection: Rejection) -> None:
        name = self._stat_names.get((rejection.filter, rejection.rule)) or self._name(
            url, rejection
        )
        assert self._crawler.stats is not None
        self._crawler.stats.inc_value(name)

    def _name(self, url: str, rejection: Rejection) -> str:
        name = f"stormlike/filtered/{rejection.filter}"
        if len(self._stat_names) >= _MAX_COUNTED_RULES:
            return f"{name}/other"
        if rejection.rule:
            name += "/" + " ".join(redact(str(rejection.rule)[:_MAX_RULE_LENGTH]).split())
        self._stat_names[rejection.filter, rejection.rule] = name
        logger.debug("%s rejected %.200s. Repeats are only counted.", rejection, redact(url[:2000]))
        return name
