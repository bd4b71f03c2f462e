"""Two middlewares around decompression, by which a small body may become a huge one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.runtime import Runtime
from scrapy_stormlike.fetching.buffers import Buffers

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response


class _Middleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        self._buffers = Runtime.of(crawler).shared(Buffers)


class EncodedBodyMiddleware(_Middleware):
    async def process_response(self, request: Request, response: Response) -> Response:
        if b"Content-Encoding" in response.headers:
            await self._buffers.wait_to_decode(request)
        return response


class DecodedBodyMiddleware(_Middleware):
    def process_response(self, request: Request, response: Response) -> Response:
        self._buffers.note_decoded(request, len(response.body))
        return response
