"""Changing a request in place, which keeps the identity that its visit is tied to."""

from scrapy import Request

from scrapy_stormlike._internals import require

require(Request("data:,"), "_set_body")


def set_body(request: Request, body: bytes) -> None:
    request._set_body(body)


def keep_out_of_http_cache(request: Request) -> None:
    """For this response only. `dont_cache` would pass on to the request's retries."""
    request.meta["_dont_cache"] = True
