"""Wiring of how `StormSpider` gets at a site's pages, and of what it says when it cannot."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.settings.fetching import SITEMAP_DISCOVERY
from scrapy_stormlike.settings.login import LOGIN
from scrapy_stormlike.settings.scope import WIDE_DISCOVERY


def install(settings: BaseSettings, ready_made: bool) -> None:
    def add(group: str, path: str, order: int) -> None:
        add_component(settings, group, f"scrapy_stormlike.{path}", order)

    if not ready_made:
        return
    add("EXTENSIONS", "scheduler.deadends.DeadEnds", 0)
    add("ITEM_PIPELINES", "pipelines.noindex.NoIndexPipeline", 9_990)
    group = "DOWNLOADER_MIDDLEWARES"
    if WIDE_DISCOVERY(settings) and SITEMAP_DISCOVERY(settings):
        add(group, "downloadermiddlewares.sitemapguess.SitemapGuessMiddleware", 540)
    if LOGIN(settings):
        add(group, "downloadermiddlewares.login.LoginMiddleware", 586)
        add(group, "downloadermiddlewares.login.SessionCookiesMiddleware", 705)
