"""Whether a worker that has work gets anywhere."""

from __future__ import annotations


class Stall:
    """How long work has been waiting with no success. Times are seconds on one clock."""

    def __init__(self) -> None:
        self._waiting_since: float | None = None

    def measure(self, now: float, *, has_work: bool, last_success: float | None) -> float:
        if not has_work:
            self._waiting_since = None
            return 0
        if self._waiting_since is None:
            # A crawl that has been idle all day is not late the moment something falls due.
            self._waiting_since = now
        if last_success is not None:
            self._waiting_since = max(self._waiting_since, last_success)
        return now - self._waiting_since
