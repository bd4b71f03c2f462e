"""Wiring of URL filters, parse filters and live rules."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.scheduler.overwriting import overwritten_feeds
from scrapy_stormlike.settings.fetching import CONDITIONAL_GET
from scrapy_stormlike.settings.filters import JSOUP_FILTERS, PARSE_FILTERS, URL_FILTERS
from scrapy_stormlike.settings.indexing import INDEX_URL


def install(settings: BaseSettings, ready_made: bool) -> None:
    if ready_made or overwritten_feeds(settings) or INDEX_URL(settings):
        add_component(settings, "spidermiddlewares.start.StartMiddleware", 2)
    if ready_made and overwritten_feeds(settings):
        # A 304 gives no item.
        name = CONDITIONAL_GET.full_name
        settings.set(name, False, settings.getpriority(name) or 0)
    url_filters = URL_FILTERS(settings)
    parse_filters = PARSE_FILTERS(settings) or JSOUP_FILTERS(settings)
    if url_filters:
        # Ahead of the length check and the referer, which must see the rewritten URL.
        add_component(settings, "spidermiddlewares.urlfilter.UrlFilterMiddleware", 850)
    if url_filters or ready_made:
        # Ahead of robots.txt, so that a host that is ruled out gets no request at all.
        add_component(settings, "downloadermiddlewares.rules.RulesMiddleware", 60)
    if parse_filters or ready_made:
        add_component(settings, "pipelines.parsefilter.ParseFilterPipeline", 10)
    if url_filters or parse_filters:
        add_component(settings, "extensions.liverules.LiveRules")
