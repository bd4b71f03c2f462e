"""Wiring of StormCrawler's configuration files."""

from __future__ import annotations

import json
import logging
from functools import cache, partial
from typing import TYPE_CHECKING

from scrapy_stormlike.addon.wiring import add_component, set_by_user, suggest
from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings import resources
from scrapy_stormlike.settings.crawl import CONF
from scrapy_stormlike.spider import StormSpider
from scrapy_stormlike.stormcrawler.translation import Translation, translate

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from scrapy.settings import BaseSettings

logger = logging.getLogger(__name__)


def install(settings: BaseSettings, ready_made: bool) -> None:
    try:
        files = [resources.locate(name, settings) for name in CONF(settings)]
    except ConfigError as error:
        raise ConfigError(f"{CONF.full_name}: {error}") from None
    # Commands may read the names back in another folder.
    settings.set(CONF.full_name, json.dumps(files), settings.getpriority(CONF.full_name) or 0)
    for name, value in _translate(settings, ready_made).settings.items():
        suggest(settings, name, value)
    add_component(settings, "addon.conf.ConfReport")


def _translate(settings: BaseSettings, ready_made: bool) -> Translation:
    is_users = partial(set_by_user, settings)
    return translate(CONF(settings), settings, is_users, ready_made=ready_made)


class ConfReport(Component):
    """Tells, when a crawl starts, which keys do not do here what they did in StormCrawler."""

    def __init__(self, crawler: Crawler) -> None:
        if Runtime.of(crawler).arguments is not None:
            ready_made = issubclass(crawler.spidercls, StormSpider)
            notices = _translate(crawler.settings, ready_made).notices
            if lines := [f"\n  {', '.join(keys)}\n      {why}" for why, keys in notices.items()]:
                _warn_once("".join(lines))


@cache
def _warn_once(lines: str) -> None:
    logger.warning("These keys of %s have no effect here, or another:%s", CONF.full_name, lines)
