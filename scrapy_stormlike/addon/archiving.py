"""Wiring of WARC writing."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.settings.archiving import WARC_DIR


def install(settings: BaseSettings, ready_made: bool) -> None:
    if WARC_DIR(settings):
        add_component(settings, "EXTENSIONS", "scrapy_stormlike.extensions.warc.WarcWriter", 0)
