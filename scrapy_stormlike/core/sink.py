"""What the crawl asks of everything that keeps its output."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from scrapy_stormlike.core.outages import Outage, wait_out
from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable

if TYPE_CHECKING:
    from scrapy_stormlike.model import Visit


class Sink:
    """An index, archive or feed. It overrides the steps that it needs, which come in this order."""

    def write(self, visit: Visit) -> None:
        """The visit has its status, and its items are through the pipelines."""

    async def flush(self) -> None:
        """Make lasting what was written. Returning acknowledges it: the visits are stored as done.

        A `StorageError` stops the crawl. After any other error, it is called again.
        """

    async def close(self) -> None:
        """The spider has closed. An error keeps the run from ending."""

    async def finish(self, complete: bool) -> None:
        """This worker is ending the run. An error prevents that, and a kill may repeat the call."""


async def patiently(work: Callable[[], Any], give_up: Callable[[], bool]) -> Any:
    """Call a sink's `work`, plain or async, until it succeeds."""
    outage = Outage(getattr(work, "__qualname__", "A sink"))

    async def attempt() -> Any:
        try:
            return await result if inspect.isawaitable(result := work()) else result
        except (StorageError, ConfigError, Unavailable):
            raise  # A sink that raises Unavailable has said so itself.
        except Exception as error:
            outage.note(error)
            raise Unavailable(f"{outage.name} failed: {error}") from error

    return await wait_out(attempt, give_up)
