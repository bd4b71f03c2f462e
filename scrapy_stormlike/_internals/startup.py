"""How a crawl was started. Scrapy keeps no record of it, but while add-ons load, the calls that
know are still on the stack."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler

from scrapy_stormlike.errors import StormlikeError

logger = logging.getLogger("scrapy_stormlike")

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


def exit_with_failure() -> None:
    """Scrapy's commands exit with 0 whatever closed the spider."""
    owners = (frame.f_locals.get("self") for frame in _callers() if frame.f_code.co_name == "run")
    for owner in owners:
        if isinstance(owner, ScrapyCommand):
            owner.exitcode = 1


@contextmanager
def explaining_failure() -> Iterator[None]:
    """Scrapy shows a failed start only as a traceback, so say what is wrong first."""
    try:
        yield
    except StormlikeError as error:
        logger.error("The crawl cannot start: %s", error)
        exit_with_failure()
        raise


def in_one_off_command() -> bool:
    """Whether this is `scrapy shell`, `parse` or the like, which must leave the crawl alone."""
    return any(frame.f_globals.get("__name__") in _ONE_OFF_COMMANDS for frame in _callers())
