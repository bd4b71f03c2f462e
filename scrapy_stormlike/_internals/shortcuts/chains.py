"""Middleware and pipeline chains, with one step for each stretch of known components."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from itertools import groupby
from types import CoroutineType, MethodType
from typing import Any

from scrapy import Request, version_info
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.spidermiddlewares.depth import DepthMiddleware
from scrapy.utils.defer import ensure_awaitable

from scrapy_stormlike._internals import require
from scrapy_stormlike._internals.shortcuts.known import Method, bare, is_known


def join_chains(engine: Any) -> None:
    _join(engine.downloader.middleware, "process_request", _for_requests)
    _join(engine.downloader.middleware, "process_response", _for_responses)
    _join(engine.scraper.itemproc, "process_item", _for_items)
    spidermw = engine.scraper.spidermw
    _join_outputs(spidermw)
    # Earlier versions also take plain iterables through the chain.
    if version_info >= (2, 16) and all(is_known(type(each)) for each in spidermw.middlewares):
        _guard_outputs_once(spidermw)


def _join(manager: Any, name: str, join: Callable[[Sequence[Method]], Method]) -> None:
    require(manager, "_mw_methods_requiring_spider")

    def may_join(method: Method) -> bool:
        is_usual = method not in manager._mw_methods_requiring_spider
        return is_usual and isinstance(method, MethodType) and is_known(type(method.__self__))

    joined: deque[Method] = deque()
    for is_joined, group in groupby(manager.methods[name], may_join):
        methods = list(group)
        joined.extend([join(list(map(bare, methods)))] if is_joined else methods)
    manager.methods[name] = joined


def _for_requests(methods: Sequence[Method]) -> Method:
    async def process_request(request: Request) -> Any:
        for method in methods:
            result = method(request)
            if type(result) is CoroutineType:
                result = await result
            if result is not None and (result := await ensure_awaitable(result)) is not None:
                return result
        return None

    return process_request


def _for_responses(methods: Sequence[Method]) -> Method:
    async def process_response(request: Request, response: Response) -> Any:
        for method in methods:
            if (result := method(request, response)) is not response:
                response = await ensure_awaitable(result)
                if not isinstance(response, Response):
                    break
        return response

    return process_response


def _for_items(methods: Sequence[Method]) -> Method:
    async def process_item(item: Any) -> Any:
        for method in methods:
            if (result := method(item)) is not item:
                item = await ensure_awaitable(result)
        return item

    return process_item


def _join_outputs(manager: Any) -> None:
    """Make one generator of each stretch of Scrapy's middlewares that take one output at a time."""
    require(DepthMiddleware, "_init_depth")
    require(BaseSpiderMiddleware, "_get_processed")
    simple = {kind.process_spider_output_async for kind in (BaseSpiderMiddleware, DepthMiddleware)}

    def may_join(method: Any) -> bool:
        if not isinstance(method, MethodType) or method.__func__ not in simple:
            return False
        owner = method.__self__
        return is_known(type(owner)) and not hasattr(owner, "process_spider_exception")

    joined: deque[Method | None] = deque()
    for is_joined, group in groupby(manager.methods["process_spider_output"], may_join):
        methods = list(group)
        if is_joined:
            # The places stay, since they say which middlewares are told of an exception.
            methods = [*[None] * (len(methods) - 1), _for_outputs([x.__self__ for x in methods])]
        joined.extend(methods)
    manager.methods["process_spider_output"] = joined


def _for_outputs(middlewares: Sequence[Any]) -> Method:
    depths = [each for each in middlewares if isinstance(each, DepthMiddleware)]

    async def process_spider_output(
        response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        for each in depths if response is not None else ():
            each._init_depth(response)
        async for output in result:
            for each in middlewares:
                if (output := each._get_processed(output, response)) is None:
                    break
            else:
                yield output

    return process_spider_output


def _guard_outputs_once(manager: Any) -> None:
    """Scrapy guards each middleware apart, for the sake of others that handle exceptions."""
    require(manager, "_process_callback_output", "_process_spider_exception")
    methods = list(filter(None, manager.methods["process_spider_output"]))
    if not manager._mw_methods_requiring_spider.isdisjoint(methods):
        return

    async def outputs(response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        for method in methods:
            result = method(response=response, result=result)
        try:
            async for output in result:
                yield output
        except Exception as error:
            async for output in manager._process_spider_exception(response, error):
                yield output

    async def process_callback_output(response: Response, result: Any) -> AsyncIterator[Any]:
        return outputs(response, result)

    manager._process_callback_output = process_callback_output
