"""Reporting a failed start without a traceback."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from traceback import walk_tb
from weakref import WeakSet

from scrapy_stormlike._internals.startup import explaining_failure
from scrapy_stormlike.errors import StormlikeError

_explained: WeakSet[StormlikeError] = WeakSet()


@contextmanager
def failing_briefly() -> Iterator[None]:
    """Explain our errors in this block, and those of the components that are built after it."""
    # Under `scrapy crawl` nobody awaits the crawl, so it is asyncio that logs its error.
    logging.getLogger("asyncio").addFilter(_explain_instead)
    try:
        with explaining_failure():
            yield
    except StormlikeError as error:
        _explained.add(error)
        raise


def _explain_instead(record: logging.LogRecord) -> bool:
    _, error, traceback = record.exc_info or (None, None, None)
    callers = (frame.f_code.co_qualname for frame, _ in walk_tb(traceback))
    if not isinstance(error, StormlikeError) or "Crawler.crawl_async" not in callers:
        return True
    if error not in _explained:
        with suppress(StormlikeError), explaining_failure():
            raise error
    return False
