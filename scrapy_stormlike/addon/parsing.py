"""Wiring of parsing and language detection."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component, suggest
from scrapy_stormlike.settings.parsing import LANGUAGE_TEXT_FIELDS, PROMPT_REFRESH

_LANGUAGE = "scrapy_stormlike.pipelines.language.LanguagePipeline"


def install(settings: BaseSettings, ready_made: bool) -> None:
    add_component(settings, "EXTENSIONS", "scrapy_stormlike.extensions.origin.OriginTracker", 0)
    add_component(settings, "EXTENSIONS", "scrapy_stormlike.extensions.cuts.CutRecorder", 0)
    if ready_made:
        suggest(settings, "METAREFRESH_MAXDELAY", PROMPT_REFRESH)
    if ready_made or LANGUAGE_TEXT_FIELDS(settings):
        add_component(settings, "ITEM_PIPELINES", _LANGUAGE, 20)
