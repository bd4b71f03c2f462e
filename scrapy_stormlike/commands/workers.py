"""Running a command as several processes."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from scrapy_stormlike.core import suspects
from scrapy_stormlike.core.identity import data_folder
from scrapy_stormlike.errors import StormlikeError

_MARK = "STORMLIKE_SUPERVISED"
_RESTARTS_A_MINUTE = 5
_OWN_FAILURES = {1, 2, 3}


def is_worker() -> bool:
    return _MARK in os.environ


def stop_with_supervisor() -> None:
    """A worker's standard input closes when its supervisor dies, even by SIGKILL."""

    def watch() -> None:
        while os.read(0, 1024):
            pass
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _start() -> subprocess.Popen[bytes]:
    # Scrapy has taken its command's name out of `sys.argv`.
    return subprocess.Popen(
        [sys.executable, "-m", "scrapy", "stormlike", *sys.argv[1:]],
        env=os.environ | {_MARK: "1"},
        stdin=subprocess.PIPE,
        # A Ctrl-C must reach each worker once: the second would stop it uncleanly.
        process_group=0 if sys.platform != "win32" else None,
    )


def supervise(count: int, tick: Callable[[], None]) -> None:
    """Run this command `count` times over. A worker that is killed is started again."""
    workers = [_start() for _ in range(count)]
    restarts: list[float] = []
    evidence: object = None
    stopping = failed = False

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        for worker in workers:
            worker.terminate()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    while workers:
        time.sleep(0.5)
        tick()
        for worker in [worker for worker in workers if worker.poll() is not None]:
            workers.remove(worker)
            if worker.returncode == 0 or stopping:
                continue
            restarts = [at for at in restarts if at > time.monotonic() - 60]
            if evidence != (evidence := suspects.evidence(data_folder() / suspects.FOLDER)):
                restarts.clear()  # Finding a page that kills takes deaths.
            if worker.returncode not in _OWN_FAILURES and len(restarts) < _RESTARTS_A_MINUTE:
                print(f"Worker {worker.pid} was killed. Starting another.", file=sys.stderr)
                restarts.append(time.monotonic())
                workers.append(_start())
                if stopping:  # The signal came while it was being started.
                    stop()
            else:
                failed = True
                stop()
    if failed:
        raise StormlikeError("A worker failed, so the others were stopped.")
