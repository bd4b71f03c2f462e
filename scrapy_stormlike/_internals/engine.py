"""Following a request through the engine, for which Scrapy has no signals."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol

from scrapy import Request
from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_stormlike._internals import require


class Observer(Protocol):
    def downloaded(
        self, request: Request, result: Request | Response | Failure, go_on: Callable[[], Any]
    ) -> Any:
        """The downloader is through. `go_on` has the engine schedule or scrape the result."""

    def callback_failed(self, request: Request, failure: Failure) -> None: ...

    def done(self, request: Request) -> None:
        """Its children are scheduled and its items have left the pipelines."""


class _Reporting(set[Request]):
    def __init__(self, report: Callable[[Request], None]) -> None:
        super().__init__()
        self._report = report

    def remove(self, request: Request) -> None:
        super().remove(request)
        self._report(request)


class EngineHooks:
    def __init__(
        self,
        engine: Any,
        observer: Observer,
        watch_start: Callable[[AsyncIterator[Any]], AsyncIterator[Any]],
        before_pipelines_close: Callable[[], Awaitable[None]],
    ) -> None:
        require(
            engine,
            "_handle_downloader_output",
            "_slot.closing",
            "_slot.inprogress",
            "_slot.nextcall.schedule",
            "_start",
            "scraper.close_spider_async",
            "scraper.handle_spider_error",
        )
        self._slot = engine._slot
        scraper = engine.scraper
        handle_output = engine._handle_downloader_output
        handle_error = scraper.handle_spider_error
        close_pipelines = scraper.close_spider_async

        def on_output(result: Any, request: Request) -> Any:
            return observer.downloaded(request, result, lambda: handle_output(result, request))

        def on_error(failure: Failure, request: Request, response: Any) -> None:
            observer.callback_failed(request, failure)
            handle_error(failure, request, response)

        async def on_close() -> None:
            await before_pipelines_close()
            await close_pipelines()

        self._slot.inprogress = _Reporting(observer.done)
        engine._handle_downloader_output = on_output
        engine._start = watch_start(engine._start)
        scraper.handle_spider_error = on_error
        scraper.close_spider_async = on_close

    def wake(self) -> None:
        """Have the engine ask for requests now, and not at its next heartbeat."""
        if self._slot.closing is None:
            self._slot.nextcall.schedule()


def is_closing(engine: Any) -> bool:
    return engine._slot is None or engine._slot.closing is not None


def skip_start(engine: Any) -> None:
    engine._start = None


def download_slot(downloader: Any, request: Request) -> Any:
    """The downloader's slot for the request, made if need be."""
    require(downloader, "_get_slot")
    return downloader._get_slot(request)[1]


def pipelines_and_extensions(crawler: Any) -> list[Any]:
    return [*crawler.engine.scraper.itemproc.middlewares, *crawler.extensions.middlewares]
