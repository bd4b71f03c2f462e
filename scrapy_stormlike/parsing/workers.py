"""Processes that read files which might hang, crash or exhaust their reader."""

from __future__ import annotations

import errno
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from scrapy_stormlike.core import limits
from scrapy_stormlike.errors import ParseError
from scrapy_stormlike.settings import parsing as declared
from scrapy_stormlike.settings.declare import Source

# The path is passed on, since this package may have come from an egg.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from scrapy_stormlike.parsing.worker import serve; serve(*map(int, sys.argv[1:3]))"
)


class Workers:
    """A pool that starts processes as they are needed, and replaces those that die.

    Each belongs to one long-lived thread, since Linux ties a child's life to the thread that
    started it. Not pebble, whose workers run the user's script again as they start, and answer
    in pickle, which a file that has taken over its reader could use against the crawl.
    """

    def __init__(self, settings: Source) -> None:
        self._timeout = declared.DOCUMENT_TIMEOUT(settings)
        self._memory = declared.DOCUMENT_MAX_MEMORY(settings)
        self._threads = ThreadPoolExecutor(declared.DOCUMENT_WORKERS(settings), "stormlike-worker")
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    def call(self, stage: str, function: str, body: bytes, /, **options: Any) -> Any:
        """Wait for `module:function(body, **options)`. Its failure is a ParseError of `stage`."""
        job = {"function": function, "size": len(body), "options": options}
        answer = self._threads.submit(self._exchange, job, body).result()
        if "error" in answer:
            raise ParseError(stage, answer["error"], answer["cause"])
        return answer["result"]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill()
        self._threads.shutdown()
        while self._processes:
            _end(self._processes.popitem()[1])

    def _exchange(self, job: dict[str, Any], body: bytes) -> Any:
        try:
            process = self._process()
        except BlockingIOError as error:
            raise OSError(errno.ENOMEM, "No process can be started (see ulimit -u)") from error
        assert process.stdin and process.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            process.kill()

        timer = threading.Timer(self._timeout, give_up)
        timer.start()
        with suppress(OSError):
            process.stdin.write(json.dumps(job | {"timeout": self._timeout}).encode() + b"\n")
            process.stdin.write(body)
            process.stdin.flush()
        line = process.stdout.readline()
        timer.cancel()
        timer.join()
        if late.is_set() or not line.endswith(b"\n"):
            _end(process)
            if late.is_set():
                message = f"not read within {declared.DOCUMENT_TIMEOUT.full_name}"
                return {"error": message, "cause": limits.TIME}
            return {
                "error": f"the reader crashed (exit code {process.returncode}), perhaps for "
                f"needing more than {declared.DOCUMENT_MAX_MEMORY.full_name}",
                "cause": "reader crashed",
            }
        return json.loads(line)

    def _process(self) -> subprocess.Popen[bytes]:
        process = self._processes.get(threading.get_ident())
        if process is not None and process.poll() is None:
            return process
        if process is not None:
            _end(process)
        command = [sys.executable, "-c", _BOOT, os.getpid(), self._memory, *sys.path]
        # In its own session, so that Ctrl-C lets it finish its file.
        process = self._processes[threading.get_ident()] = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdout
        process.stdout.readline()  # Starting up does not count against a file's time.
        return process


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:
        pass
    process.wait()
