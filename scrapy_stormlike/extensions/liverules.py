"""Reads the filters' rule files again on a timer, so that rules change without a restart."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, Any

from scrapy import signals
from scrapy.exceptions import NotConfigured

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.filters import sources as rulesources
from scrapy_stormlike.filters.base import RuleFile
from scrapy_stormlike.parsefilters.shared import parse_filters
from scrapy_stormlike.settings.declare import NEVER
from scrapy_stormlike.urlfilters.shared import url_filters
from scrapy_stormlike.utils.urls import redact

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

logger = logging.getLogger(__name__)


class LiveRules(Component):
    def __init__(self, crawler: Crawler) -> None:
        runtime = Runtime.of(crawler)
        files = runtime.shared(url_filters).rule_files + runtime.shared(parse_filters).rule_files
        self._files = [file for file in files if file.refresh != NEVER]
        if not self._files:
            raise NotConfigured
        self._crawler = crawler
        self._tasks: list[asyncio.Task[None]] = []
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._stop, signals.spider_closed)

    async def _start(self) -> None:
        self._tasks = [asyncio.create_task(self._watch(file)) for file in self._files]

    def _stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _watch(self, file: RuleFile[Any]) -> None:
        stats, shown = self._crawler.stats, redact(file.location)
        complaint = None
        while True:
            await asyncio.sleep(file.refresh)
            try:
                changed = await asyncio.to_thread(rulesources.reload, file, self._crawler.settings)
            except Exception as error:
                stats.inc_value("stormlike/rules/failed")
                if str(error) != complaint:
                    complaint = str(error)
                    unexpected = not isinstance(error, StormlikeError)
                    logger.error("The old rules of %s stay. %s", shown, error, exc_info=unexpected)
                continue
            if changed:
                stats.inc_value("stormlike/rules/reloaded")
                logger.info("New rules apply, from %s", shown)
            elif complaint:
                logger.info("The rules of %s can be read again", shown)
            complaint = None
