"""Feeds a sink from a thread of its own, so that nobody ever waits for it."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque

from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.settings.declare import NEVER
from scrapy_stormlike.sinks.metrics.points import Point
from scrapy_stormlike.sinks.metrics.sinks import MetricsSink

logger = logging.getLogger(__name__)

_BACKLOG = 360
_EXPIRE_EVERY = 3600


class Sender:
    """While the sink is down it keeps the latest samples. Deltas span any that it had to drop."""

    def __init__(
        self,
        sink: MetricsSink,
        crawl: str,
        worker: str,
        ttl: float = NEVER,
        baseline: dict[str, float] | None = None,
    ) -> None:
        self._sink, self._crawl, self._worker, self._ttl = sink, crawl, worker, ttl
        self._samples: deque[tuple[int, dict[str, float]]] = deque(maxlen=_BACKLOG)
        self._unsent: list[Point] = []
        self._last = baseline or {}
        self._prepared = self._closing = False
        self._expire_at = 0.0
        self._failing = False
        self.failures = 0
        self._wake = threading.Event()
        # A daemon, since a sink that hangs must not keep the process alive.
        self._thread = threading.Thread(target=self._run, name="stormlike-metrics", daemon=True)
        self._thread.start()

    def send(self, epoch_ms: int, numbers: dict[str, float]) -> None:
        self._samples.append((epoch_ms, numbers))
        self._wake.set()

    def close(self, patience: float) -> None:
        """Try once more to send what is left. This blocks, unless the sink is known to be down."""
        self._closing = True
        self._wake.set()
        self._thread.join(0 if self._failing else patience)
        if self._samples or self._unsent:
            logger.warning("The last metrics were not sent, as their sink did not take them.")

    def _run(self) -> None:
        is_last = False
        while not is_last:
            self._wake.wait()
            self._wake.clear()
            is_last = self._closing
            try:
                self._flush()
            except Exception as error:
                self._note_failure(error)
            else:
                if self._failing:
                    logger.info("The metrics sink is back.")
                self._failing = False
        self._sink.close()

    def _flush(self) -> None:
        if not self._prepared:
            self._sink.prepare()
            self._prepared = True
        while self._unsent or self._samples:
            self._unsent = self._unsent or self._points(*self._samples.popleft())
            self._sink.write(self._unsent)
            self._unsent = []
        if self._ttl != NEVER and (now := time.time()) >= self._expire_at:
            self._sink.expire(self._crawl, max(0, round((now - self._ttl) * 1000)))
            self._expire_at = now + min(self._ttl, _EXPIRE_EVERY)

    def _points(self, epoch_ms: int, numbers: dict[str, float]) -> list[Point]:
        last, self._last = self._last, numbers
        return [
            Point(epoch_ms, self._crawl, self._worker, name, value, value - last.get(name, 0))
            for name, value in numbers.items()
        ]

    def _note_failure(self, error: Exception) -> None:
        self.failures += 1
        self._prepared = False  # It may come back empty.
        if not self._failing:
            logger.warning(
                "Metrics cannot be sent. The crawl goes on, and they are tried again: %s",
                error,
                exc_info=not isinstance(error, StormlikeError),
            )
        self._failing = True
