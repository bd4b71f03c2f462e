"""Noticing that the engine no longer calls one of `EngineHooks`, where a crawl would hang."""

import asyncio
from collections.abc import Callable
from typing import Any

from scrapy_stormlike._internals import unsupported
from scrapy_stormlike._internals.engine import is_closing

_LOOK_EVERY = 1.0


async def watch_hooks(
    engine: Any, has_started: Callable[[], bool], has_requests: Callable[[], bool]
) -> None:
    """Raise if the engine is seen twice in a row to be further on than its hooks have told."""
    problem = None
    while not is_closing(engine):
        earlier, problem = problem, None
        if engine.running and not has_started():
            problem = "no longer reads start requests from ExecutionEngine._start"
        elif has_requests() and not engine._slot.inprogress:
            problem = "no longer removes finished requests from ExecutionEngine._slot.inprogress"
        if problem and problem == earlier:
            raise unsupported(problem)
        await asyncio.sleep(_LOOK_EVERY)
