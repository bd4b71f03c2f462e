"""Keeping web pages from leading to local schemes."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.http import Response

logger = logging.getLogger(__name__)

_LOCAL = ("file:", "data:")


class LocalLinksMiddleware(BaseSpiderMiddleware):
    """Drops `file:` and `data:` requests, unless `start()` or a local page asks for them."""

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if (
            response is None
            or not request.url[:5].lower().startswith(_LOCAL)
            or response.url.startswith(_LOCAL)
        ):
            return request
        first = not self.crawler.stats.get_value("stormlike/refused/local_scheme")
        self.crawler.stats.inc_value("stormlike/refused/local_scheme")
        level = logging.WARNING if first else logging.DEBUG
        logger.log(level, "Dropped a local URL that %s leads to: %.100s", response.url, request.url)
        return None
