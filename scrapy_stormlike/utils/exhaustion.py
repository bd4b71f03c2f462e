"""What this process can run out of."""

from __future__ import annotations

import errno
import os
import traceback

_RESERVED_FILES = 48
_PROBE_BYTES = 128 << 20
_SHORTAGES = {
    errno.EMFILE: "too many open files (see ulimit -n)",
    errno.ENFILE: "too many open files in the system",
    errno.ENOMEM: "no memory",
    errno.ENOBUFS: "no memory for sockets",
    errno.ENOSPC: "no disk space",
    errno.EDQUOT: "no disk space",
}


def spare_files() -> int:
    """How many files may be open besides those of stores, sinks and logs."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
    return max(6, limit - _RESERVED_FILES) if limit > 0 else 1 << 20


def causes(error: BaseException | None) -> list[BaseException]:
    """The error, and those that it wraps."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        # Twisted's `ResponseFailed` holds a list of failures.
        reasons = getattr(error, "reasons", None)
        inner = getattr(reasons[0], "value", None) if reasons and type(reasons) is list else None
        error = error.__cause__ or inner
    return found


def error_number(error: BaseException) -> int | None:
    number = error.errno if isinstance(error, OSError) else getattr(error, "osError", None)
    return number if isinstance(number, int) else None


def shortage(error: BaseException) -> str | None:
    """What this machine lacked, if that is why `error` was raised."""
    for cause in causes(error):
        if lack := _SHORTAGES.get(error_number(cause) or 0):
            return lack
        if isinstance(cause, RuntimeError) and "can't start new thread" in str(cause):
            return "no more threads"
        if isinstance(cause, MemoryError) and _is_short_of_memory(cause):
            return _SHORTAGES[errno.ENOMEM]
    return None


def _is_short_of_memory(error: MemoryError) -> bool:
    """If there is room once the failed work has let go of its own, that work was too greedy."""
    traceback.clear_frames(error.__traceback__)
    try:
        bytes(_PROBE_BYTES)
    except MemoryError:
        return True
    return False
