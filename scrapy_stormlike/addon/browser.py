"""Wiring of browser rendering."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.settings.browser import is_on

_MIDDLEWARE = "scrapy_stormlike.downloadermiddlewares.browser.BrowserMiddleware"


def install(settings: BaseSettings, ready_made: bool) -> None:
    if is_on(settings):
        add_component(settings, "DOWNLOADER_MIDDLEWARES", _MIDDLEWARE, 585)
