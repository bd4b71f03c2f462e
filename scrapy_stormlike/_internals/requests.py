"""Changing a request's body in place, which keeps the identity that its visit is tied to."""

from scrapy import Request

from scrapy_stormlike.errors import ConfigError

if not hasattr(Request, "_set_body"):
    raise ConfigError("This Scrapy has no Request._set_body. Upgrade scrapy-stormlike.")


def set_body(request: Request, body: bytes) -> None:
    request._set_body(body)
