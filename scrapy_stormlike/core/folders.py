"""The folders in which runs keep their journal and the like, and the locks that tell who lives."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


class RunFolders:
    """One crawl's. They are caches, so a run goes on where they cannot be made."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock: BaseFileLock | None = None

    def path(self, run_id: str) -> Path:
        return self._root / run_id

    @property
    def is_locked(self) -> bool:
        return self._lock is not None

    def lock(self, run_id: str) -> bool:
        """Hold this run's lock in place of any other. Return False if a live process has it."""
        self.unlock()
        lock = FileLock(self.path(run_id) / "lock", mode=0o600, thread_local=False)
        try:
            self.path(run_id).mkdir(0o700, parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            return False
        except OSError:
            return True
        self._lock = lock
        return True

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def succeed(self, run_id: str, worker: str) -> str:
        """Note who has the lock now. Return who had it, and so is dead."""
        note, last = self.path(run_id) / "worker", ""
        if self.is_locked:
            with suppress(OSError):
                last = note.read_text(errors="replace") if note.exists() else ""
                note.write_text(worker)
        return last

    def remove_all_but(self, run_ids: Collection[str]) -> None:
        """Those that are locked stay too."""
        self.unlock()
        for folder in list(self._root.glob("*")):
            if folder.name not in run_ids and self.lock(folder.name):
                shutil.rmtree(folder, ignore_errors=True)
        self.unlock()
        with suppress(OSError):
            self._root.rmdir()
