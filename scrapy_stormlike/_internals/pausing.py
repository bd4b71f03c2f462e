"""Ending a pause of the engine."""

from typing import Any

from scrapy_stormlike._internals import require
from scrapy_stormlike._internals.engine import is_closing


def resume(engine: Any) -> None:
    """After `unpause` alone, the engine would idle until its next heartbeat, up to 5 s away."""
    engine.unpause()
    if not is_closing(engine):
        require(engine, "_slot.nextcall.schedule")
        engine._slot.nextcall.schedule()
