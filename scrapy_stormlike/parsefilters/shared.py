"""A crawler's parse filters. Components share them through `Runtime.shared`."""

from functools import partial

from scrapy.crawler import Crawler

from scrapy_stormlike.filters import sources
from scrapy_stormlike.model import ReadyMade
from scrapy_stormlike.parsefilters import ParseFilterChain, load_chain


def parse_filters(crawler: Crawler) -> ParseFilterChain:
    settings, ready_made = crawler.settings, issubclass(crawler.spidercls, ReadyMade)
    read_url = partial(sources.read, settings=settings)
    chain = load_chain(settings, ready_made=ready_made, read_url=read_url)
    sources.catch_up(chain.rule_files, settings, must=False)
    return chain
