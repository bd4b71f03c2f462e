"""Wires the report of new, changed and gone items."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.changes import CHANGES_FEED, ITEM_KEY

_MIDDLEWARE = "scrapy_stormlike.spidermiddlewares.changes.ChangesMiddleware"


def install(settings: BaseSettings, ready_made: bool) -> None:
    if ITEM_KEY(settings):
        add_component(settings, "SPIDER_MIDDLEWARES", _MIDDLEWARE, 1)
    elif CHANGES_FEED(settings):
        raise ConfigError(
            "STORMLIKE_CHANGES_FEED needs STORMLIKE_ITEM_KEY. Set that to the field or fields "
            'that identify an item across runs, such as "sku".'
        )
