"""Wires indexing and change detection."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon import changes
from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.settings.indexing import INDEX_URL

_PIPELINES = "scrapy_stormlike.pipelines"
_REINDEX = "scrapy_stormlike.downloadermiddlewares.reindex.ReindexMiddleware"


def install(settings: BaseSettings, ready_made: bool) -> None:
    if INDEX_URL(settings):
        add_component(settings, "ITEM_PIPELINES", f"{_PIPELINES}.index.IndexPipeline", 990)
        add_component(settings, "DOWNLOADER_MIDDLEWARES", _REINDEX, 725)
    else:
        add_component(settings, "ITEM_PIPELINES", f"{_PIPELINES}.changes.ChangePipeline", 990)
    changes.install(settings, ready_made)
