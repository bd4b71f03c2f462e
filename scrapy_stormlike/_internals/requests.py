"""Changing a request's body in place, which keeps the identity that its visit is tied to."""

from scrapy import Request

from scrapy_stormlike._internals import require

require(Request("data:,"), "_set_body")


def set_body(request: Request, body: bytes) -> None:
    request._set_body(body)
