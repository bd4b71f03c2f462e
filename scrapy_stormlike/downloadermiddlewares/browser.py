"""Hands chosen pages, once downloaded, to a browser."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.http import HtmlResponse, Response
from scrapy.http.request import NO_CALLBACK

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.fetching.browser import page_rendered
from scrapy_stormlike.model import first, flag, to_metadata
from scrapy_stormlike.settings import browser as declared

if TYPE_CHECKING:
    from scrapy_stormlike.fetching.browser.rendering import Renderer


def _renderer(crawler: Crawler) -> Renderer:
    try:
        from scrapy_stormlike.fetching.browser.rendering import Renderer
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"Rendering needs {error.name}. Install it: pip install 'scrapy-stormlike[browser]'"
        ) from None
    renderer = Renderer(crawler)
    crawler.signals.connect(renderer.close, signals.engine_stopped)
    return renderer


async def render(crawler: Crawler, request: Request, response: Response) -> Response:
    renderer = Runtime.of(crawler).shared(_renderer)
    result = await renderer.render(request, response, visit_of(request).metadata)
    renderer.stats.inc_value("stormlike/browser/pages")
    crawler.signals.send_catch_log(page_rendered, url=request.url, response=result)
    return result


class BrowserMiddleware(Component):
    """Belongs just below `HttpCompressionMiddleware`, since it needs decoded bodies."""

    def __init__(self, crawler: Crawler) -> None:
        if not declared.is_on(crawler.settings):
            raise NotConfigured
        self._crawler = crawler
        self._patterns = declared.BROWSER_URLS(crawler.settings)
        self._wanted = to_metadata(declared.BROWSER_METADATA(crawler.settings))
        Runtime.of(crawler).shared(_renderer)  # What it lacks must stop the start.
        self._redirects: RedirectMiddleware | None = None
        with suppress(NotConfigured):
            self._redirects = RedirectMiddleware.from_crawler(crawler)
        crawler.signals.connect(self._ask_in_full, signals.request_reached_downloader)

    async def process_response(self, request: Request, response: Response) -> Request | Response:
        is_page = response.status == 200 and isinstance(response, HtmlResponse) and response.body
        if not is_page or "playwright" in response.flags or not self._is_chosen(request):
            return response
        result = await render(self._crawler, request, response)
        # Scrapy's own redirect middleware saw this response before the browser did.
        return self._redirects.process_response(request, result) if self._redirects else result

    def _ask_in_full(self, request: Request) -> None:
        """A page whose HTML is unchanged may still show something new."""
        if self._is_chosen(request):
            request.headers.pop("If-None-Match", None)
            request.headers.pop("If-Modified-Since", None)

    def _is_chosen(self, request: Request) -> bool:
        # Such as robots.txt, and what a rendered page asks for.
        if request.callback is NO_CALLBACK:
            return False
        metadata = visit_of(request).metadata
        if first(metadata, "browser"):
            return flag(metadata, "browser")
        return any(pattern.search(request.url) for pattern in self._patterns) or any(
            key in metadata and value in ("", *metadata[key])
            for key, values in self._wanted.items()
            for value in values
        )
