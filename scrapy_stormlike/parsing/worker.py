"""The far side of `workers`: answers jobs from standard input with lines of JSON."""

from __future__ import annotations

import json
import os
import signal
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from scrapy_stormlike.core import limits
from scrapy_stormlike.errors import ParseError, StormlikeError
from scrapy_stormlike.settings.parsing import DOCUMENT_MAX_MEMORY

_PR_SET_PDEATHSIG = 1
_GRACE = 5


def serve(parent: int, memory: int) -> None:
    if sys.platform == "linux":
        _confine(parent, memory)
    with os.fdopen(os.dup(1), "wb") as answers, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        # What libraries print must not be taken for an answer, nor reach the crawl's log.
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
        answers.write(b"ready\n")
        answers.flush()
        while line := sys.stdin.buffer.readline():
            job = json.loads(line)
            _set_alarm(int(job["timeout"]) + _GRACE)
            answers.write(_answer(job, sys.stdin.buffer.read(job["size"])) + b"\n")
            answers.flush()
            _set_alarm(0)


def _confine(parent: int, memory: int) -> None:
    import ctypes
    import resource

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # A lower limit is already in force.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))


def _set_alarm(seconds: int) -> None:
    """On other systems than Linux, this ends a hung worker whose parent was killed."""
    if sys.platform != "win32":
        signal.alarm(seconds)


def _answer(job: dict[str, Any], body: bytes) -> bytes:
    cause = ""
    try:
        result = resolve_name(job["function"])(body, **job["options"])
        return json.dumps({"result": result}).encode()
    except MemoryError:
        message, cause = f"it needs more than {DOCUMENT_MAX_MEMORY.full_name}", limits.MEMORY
    except ImportError as error:
        message, cause = f"its reader does not load: {error}", limits.NO_READER
    except ParseError as error:
        message, cause = error.message, error.cause
    except StormlikeError as error:
        message = str(error)
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
    return json.dumps({"error": ascii(message[:500])[1:-1], "cause": cause}).encode()
