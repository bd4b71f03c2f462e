"""The selector that a response keeps."""

import weakref

from scrapy.http import Response


def break_selector_cycle(response: Response) -> None:
    """Let a parsed page go with its last user, instead of at some later garbage collection."""
    if (selector := getattr(response, "_cached_selector", None)) is not None:
        selector.response = weakref.proxy(response)
