"""Wiring of parsing and language detection."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component, suggest
from scrapy_stormlike.parsing.html import PROMPT_REFRESH


def install(settings: BaseSettings, ready_made: bool) -> None:
    if ready_made:
        suggest(settings, "METAREFRESH_MAXDELAY", PROMPT_REFRESH)
    add_component(settings, "EXTENSIONS", "scrapy_stormlike.document.CrawlerTracker", 0)
