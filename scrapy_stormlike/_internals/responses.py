"""A response and its selector hold each other, so only a garbage collection frees the pair."""

import asyncio
import sys
import weakref

from scrapy.http import Response, TextResponse

from scrapy_stormlike._internals import require

require(TextResponse("data:,"), "_cached_selector")

_UNTIL_SCRAPY_LETS_GO = 0.02


def free_soon(response: Response) -> None:
    """Free a finished page and its large tree without waiting for a collection."""
    if isinstance(response, TextResponse) and response._cached_selector is not None:
        loop = asyncio.get_running_loop()
        loop.call_later(_UNTIL_SCRAPY_LETS_GO, _free_if_unused, weakref.ref(response))


def _free_if_unused(reference: weakref.ref[TextResponse]) -> None:
    response = reference()
    # Two references are the response's and this call's. Any more are the spider's.
    if response is None or sys.getrefcount(response._cached_selector) > 2:
        return
    response.selector.response = None
    del response
    if (kept := reference()) is not None:
        kept.selector.response = kept
