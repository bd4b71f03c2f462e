"""A crawler's filter chains. Components share them through `Runtime.shared`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from scrapy_stormlike import urlfilters
from scrapy_stormlike.core import limits
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.filters import sources as rulesources
from scrapy_stormlike.filters.base import RuleFile
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.urlfilters import Rejection, RepetitionFilter, UrlFilterChain
from scrapy_stormlike.utils.urls import redact

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_stormlike.parsefilters import ParseFilterChain

logger = logging.getLogger(__name__)

_MAX_COUNTED_RULES = 200
_MAX_RULE_LENGTH = 80


def url_filters(crawler: Crawler) -> UrlFilterChain:
    def robots() -> Callable[[str], bool | None]:
        from scrapy_stormlike.downloadermiddlewares.robotstxt import RobotsCache

        return Runtime.of(crawler).shared(RobotsCache).cached_verdict

    chain = urlfilters.load_chain(
        crawler.settings,
        ready_made=_ready_made(crawler),
        read_url=partial(rulesources.read, settings=crawler.settings),
        robots=robots,
    )
    chain.on_rejection = _RejectionCounter(crawler).count
    _catch_up(chain.rule_files, crawler.settings, must=False)
    return chain


def parse_filters(crawler: Crawler) -> ParseFilterChain:
    from scrapy_stormlike import parsefilters

    read_url = partial(rulesources.read, settings=crawler.settings)
    chain = parsefilters.load_chain(
        crawler.settings, ready_made=_ready_made(crawler), read_url=read_url
    )
    _catch_up(chain.rule_files, crawler.settings, must=False)
    return chain


def current_url_filters(settings: Source, *, ready_made: bool) -> UrlFilterChain:
    """The chain for a command. It raises rather than judge by rules that may be stale."""
    read_url = partial(rulesources.read, settings=settings)
    chain = urlfilters.load_chain(settings, ready_made=ready_made, read_url=read_url)
    _catch_up(chain.rule_files, settings, must=True)
    return chain


def _catch_up(files: Iterable[RuleFile[Any]], settings: Source, *, must: bool) -> None:
    """Replace the local rules of StormCrawler's wrappers before the first URL meets them."""
    for file in files:
        if file.standing_in:
            try:
                rulesources.reload(file, settings)
            except StormlikeError as error:
                if must:
                    raise
                logger.warning("The rules of %s apply for now. %s", redact(file.name), error)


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
        if rejection.filter == "URLLENGTH_LIMIT":
            self._crawler.stats.inc_value(f"stormlike/skipped/{limits.URL_LENGTH}")
        elif rejection.failed:
            self._crawler.stats.inc_value("stormlike/skipped/link on which a URL filter failed")
        elif rejection.filter == RepetitionFilter.__name__:
            self._crawler.stats.inc_value("stormlike/skipped/link with a repeating path")

    def _name(self, url: str, rejection: Rejection) -> str:
        name = f"stormlike/filtered/{rejection.filter}"
        if len(self._stat_names) >= _MAX_COUNTED_RULES:
            return f"{name}/other"
        if rejection.rule:
            name += "/" + " ".join(redact(str(rejection.rule)[:_MAX_RULE_LENGTH]).split())
        self._stat_names[rejection.filter, rejection.rule] = name
        logger.debug("%s rejected %.200s. Repeats are only counted.", rejection, redact(url[:2000]))
        return name
