"""A server's time, without a request for each reading."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

_RESYNC_MS = 30_000
_MOST_SAMPLES = 5


def _local() -> float:
    return time.monotonic() * 1000


class ServerClock:
    """Off by no more than the quickest recent round trip, whatever this machine's clock says."""

    def __init__(self, ask: Callable[[], int], tolerance: float) -> None:
        self._ask = ask
        self._tolerance = tolerance
        self._offset = -math.inf
        self._synced_at = self._wall_offset = -math.inf

    def now(self) -> int:
        # The monotonic clock stands still while the machine sleeps. The wall clock does not.
        jumped = abs(time.time() * 1000 - _local() - self._wall_offset) > self._tolerance
        if jumped or _local() - self._synced_at > _RESYNC_MS:
            self._sync()
        return int(_local() + self._offset)

    def _sync(self) -> None:
        for _ in range(_MOST_SAMPLES):
            before, server, after = _local(), self._ask(), _local()
            # A sample only bounds the offset, so a slow one cannot spoil a good estimate.
            self._offset = min(max(self._offset, server - after), server + 1 - before)
            if after - before <= self._tolerance:
                break
        self._synced_at = _local()
        self._wall_offset = time.time() * 1000 - self._synced_at
