"""Wiring of scrapy-redis feeders."""

import sys

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component


def install(settings: BaseSettings, ready_made: bool) -> None:
    # A project with such a spider has imported the module by now.
    if "scrapy_redis.spiders" in sys.modules:
        add_component(settings, "EXTENSIONS", "scrapy_stormlike.extensions.feeders.RedisFeeder", 0)
