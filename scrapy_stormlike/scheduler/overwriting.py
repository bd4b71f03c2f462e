"""Which feeds a run replaces, and so must fill with every page."""

from __future__ import annotations

from scrapy import Spider
from scrapy.settings import BaseSettings

from scrapy_stormlike.scheduler.modes import is_fed_from_redis, recrawl_setting
from scrapy_stormlike.settings.crawl import MODE
from scrapy_stormlike.settings.fetching import CONDITIONAL_GET

_CANNOT_APPEND = ("s3://", "gs://", "ftp://")


def overwritten_feeds(settings: BaseSettings) -> list[str]:
    """None if the user has said how often pages are to be fetched."""
    if MODE(settings) or recrawl_setting(settings):
        return []
    return [
        str(uri)
        for uri, options in settings.getdict("FEEDS").items()
        if options.get("overwrite", str(uri).startswith(_CANNOT_APPEND) and "time)" not in str(uri))
    ]


def whole_feeds(settings: BaseSettings, spider: Spider) -> list[str]:
    """Those of them that must hold every page. A feeder's pages are what it pushes."""
    asked_for_less = CONDITIONAL_GET(settings) or is_fed_from_redis(spider)
    return [] if asked_for_less else overwritten_feeds(settings)
