"""How a crawl was started. Scrapy keeps no record of it, but while add-ons load, the calls that
know are still on the stack."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler

_ONE_OFF_COMMANDS = {
    f"scrapy.commands.{name}" for name in ("bench", "check", "fetch", "parse", "shell")
}


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def spider_arguments(crawler: Crawler) -> dict[str, Any] | None:
    """What was passed to the spider, or None if `Crawler.crawl` is not the caller."""
    for frame in _callers():
        if frame.f_code.co_name in {"crawl", "crawl_async"}:
            names = frame.f_locals
            if names.get("self") is crawler and {"args", "kwargs"} <= names.keys():
                return {**{str(i): arg for i, arg in enumerate(names["args"])}, **names["kwargs"]}
    return None


def running_command() -> ScrapyCommand | None:
    owners = (frame.f_locals.get("self") for frame in _callers() if frame.f_code.co_name == "run")
    return next((owner for owner in owners if isinstance(owner, ScrapyCommand)), None)


def in_one_off_command() -> bool:
    """Whether this is `scrapy shell`, `parse` or the like, which must leave the crawl alone."""
    return any(frame.f_globals.get("__name__") in _ONE_OFF_COMMANDS for frame in _callers())
