"""How a crawl was started. Scrapy keeps no record of it, but while add-ons load, the calls that
know are still on the stack."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import walk_tb
from types import FrameType
from typing import Any
from weakref import WeakSet

from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler

from scrapy_stormlike._internals import require
from scrapy_stormlike.errors import StormlikeError

logger = logging.getLogger("scrapy_stormlike")

_ONE_OFF_COMMANDS = {
    f"scrapy.commands.{name}" for name in ("bench", "check", "fetch", "parse", "shell")
}
_explained: WeakSet[StormlikeError] = WeakSet()


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {str(i): arg for i, arg in enumerate(args)} | kwargs


def spider_arguments(crawler: Crawler) -> dict[str, Any] | None:
    """What was passed to the spider, or None if `Crawler.crawl` is not the caller."""
    for frame in _callers():
        if frame.f_code.co_name in {"crawl", "crawl_async"}:
            names = frame.f_locals
            if names.get("self") is crawler and {"args", "kwargs"} <= names.keys():
                return _named(names["args"], names["kwargs"])
    return None


def learn_arguments(crawler: Crawler, take: Callable[[dict[str, Any]], None]) -> bool:
    """Call `take` with the spider's arguments, now or when it is built. False if they are lost."""
    if crawler.spider is not None:
        if (arguments := spider_arguments(crawler)) is not None:
            take(arguments)
        return arguments is not None
    require(crawler, "_create_spider")
    create = crawler._create_spider

    def on_create(*args: Any, **kwargs: Any) -> Any:
        take(_named(args, kwargs))
        return create(*args, **kwargs)

    crawler._create_spider = on_create  # type: ignore[method-assign]
    return True


def exit_with_failure(status: int = 1) -> None:
    """Scrapy's commands exit with 0 whatever closed the spider."""
    owners = (frame.f_locals.get("self") for frame in _callers() if frame.f_code.co_name == "run")
    for owner in owners:
        if isinstance(owner, ScrapyCommand):
            owner.exitcode = status if owner.exitcode != 1 else 1


@contextmanager
def explaining_failure() -> Iterator[None]:
    """Give our errors one line, in this block and in the components that are built after it."""
    # Under `scrapy crawl` nobody awaits the crawl, so it is asyncio that logs its traceback.
    logging.getLogger("asyncio").addFilter(_explain_instead)
    try:
        yield
    except StormlikeError as error:
        _explain(error)
        raise


def _explain(error: StormlikeError) -> None:
    if error not in _explained:
        _explained.add(error)
        logger.error("The crawl cannot start: %s", error)
        exit_with_failure()


def _explain_instead(record: logging.LogRecord) -> bool:
    _, error, traceback = record.exc_info or (None, None, None)
    callers = (frame.f_code.co_qualname for frame, _ in walk_tb(traceback))
    if not isinstance(error, StormlikeError) or "Crawler.crawl_async" not in callers:
        return True
    _explain(error)
    return False


def in_one_off_command() -> bool:
    """Whether this is `scrapy shell`, `parse` or the like, which must leave the crawl alone."""
    return any(frame.f_globals.get("__name__") in _ONE_OFF_COMMANDS for frame in _callers())
