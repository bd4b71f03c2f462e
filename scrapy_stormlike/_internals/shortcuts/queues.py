"""Ways around the queues of the downloader and the scraper, where nothing has to wait."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import copy_context
from typing import Any

from scrapy import Request, signals
from scrapy.utils.defer import aiter_errback

from scrapy_stormlike._internals import require
from scrapy_stormlike._internals.shortcuts.known import bare, is_known
from scrapy_stormlike.utils.lockstep import let_others_catch_up

_END = object()


def download_at_once(downloader: Any) -> None:
    """A request to an idle slot needs no place in the queue, and no second task."""
    require(downloader, "_download", "_enqueue_request", "_get_slot")
    enqueue, get_slot = downloader._enqueue_request, bare(downloader._get_slot)
    if not is_known(type(downloader)):
        return
    # Later versions of Scrapy keep a slot's time by the monotonic clock.
    clock = getattr(inspect.getmodule(downloader), "monotonic", time.time)

    async def enqueue_request(request: Request) -> Any:
        key, slot = get_slot(request)
        if slot.delay or slot.active:
            return await enqueue(request)
        request.meta[downloader.DOWNLOAD_SLOT], slot.lastseen = key, clock()
        slot.active.add(request)
        try:
            downloader.signals.send_catch_log(
                signal=signals.request_reached_downloader,
                request=request,
                spider=downloader.crawler.spider,
            )
            return await downloader._download(slot, request)
        finally:
            slot.active.remove(request)

    downloader._enqueue_request = enqueue_request


def take_output_in_turn(scraper: Any) -> None:
    """For one item at a time, Scrapy's queue and its two tasks are not needed."""

    async def take(outputs: AsyncIterator[Any], response: Any) -> None:
        async for output in outputs:
            await scraper._process_spidermw_output_async(output, response)
        await let_others_catch_up()

    _hand_outputs_to(take, scraper)


def start_workers_on_demand(scraper: Any) -> None:
    """Scrapy starts `CONCURRENT_ITEMS` tasks for a response, however few its outputs are."""

    async def work(queue: asyncio.Queue[Any], response: Any) -> None:
        while (output := await queue.get()) is not _END:
            await scraper._process_spidermw_output_async(output, response)

    async def take(outputs: AsyncIterator[Any], response: Any) -> None:
        most, context = scraper.concurrent_items, copy_context()
        queue: asyncio.Queue[Any] = asyncio.Queue(2 * most)
        workers: list[asyncio.Task[None]] = []
        # Filled from this task, so that the workers begin in the same turn of the loop as Scrapy's.
        async for output in outputs:
            if len(workers) < most:
                workers.append(asyncio.create_task(work(queue, response), context=context.copy()))
            await queue.put(output)
        for _ in workers:
            await queue.put(_END)
        if workers:
            await asyncio.wait(workers)

    _hand_outputs_to(take, scraper)


def _hand_outputs_to(
    take: Callable[[AsyncIterator[Any], Any], Awaitable[None]], scraper: Any
) -> None:
    require(scraper, "_process_spidermw_output_async", "handle_spider_output_async")
    handle = scraper.handle_spider_output_async

    def handle_output(result: Any, request: Request, response: Any) -> Awaitable[None]:
        if not isinstance(result, AsyncIterator):
            return handle(result, request, response)  # type: ignore[no-any-return]
        return take(aiter_errback(result, scraper.handle_spider_error, request, response), response)

    scraper.handle_spider_output_async = handle_output
