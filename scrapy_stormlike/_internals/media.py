"""Following a file that several items need, which a media pipeline downloads only once."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from scrapy import Request
from twisted.python.failure import Failure

from scrapy_stormlike._internals import require


def watch_files(pipeline: Any, kind: type[Exception], report: Callable[[], None]) -> None:
    """Call `report` for each item whose file fails with `kind`, and cache no such failure."""
    require(pipeline, "_process_request", "_fingerprinter")
    process, media_failed = pipeline._process_request, pipeline.media_failed
    fingerprint = pipeline._fingerprinter.fingerprint
    attempts: dict[bytes, asyncio.Event] = {}

    def on_failed(failure: Failure, request: Request, info: Any) -> Any:
        if isinstance(failure.value, kind) and (failed := attempts.get(fingerprint(request))):
            failed.set()
        return media_failed(failure, request, info)

    async def on_request(request: Request, info: Any, item: Any) -> Any:
        key = fingerprint(request)
        failed = attempts.setdefault(key, asyncio.Event())
        try:
            return await process(request, info, item)
        finally:
            if attempts.get(key) is failed:
                del attempts[key]
                if failed.is_set():
                    info.downloaded.pop(key, None)
            if failed.is_set():
                report()

    pipeline._process_request, pipeline.media_failed = on_request, on_failed
