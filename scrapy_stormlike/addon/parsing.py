"""Wiring of parsing and language detection."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component, suggest
from scrapy_stormlike.settings.parsing import LANGUAGE_TEXT_FIELDS, PROMPT_REFRESH


def install(settings: BaseSettings, ready_made: bool) -> None:
    add_component(settings, "extensions.origin.OriginTracker")
    add_component(settings, "extensions.cuts.CutRecorder")
    if ready_made:
        suggest(settings, "METAREFRESH_MAXDELAY", PROMPT_REFRESH)
    if ready_made or LANGUAGE_TEXT_FIELDS(settings):
        add_component(settings, "pipelines.language.LanguagePipeline", 20)
