"""What the status store knows of a run's feeds, for workers that cannot see each other's files."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scrapy_stormlike.core.frontier.connection import StoreConnection
from scrapy_stormlike.stores.base import Store

_NAME = "feeds"


class FeedRegistry:
    def __init__(self, conn: StoreConnection, run_id: str) -> None:
        self._conn, self._run_id = conn, run_id
        self._data = self._blank()
        self.machine = 1
        """This machine's number in the run. One that lost the run's folder gets another."""

    def _blank(self) -> dict[str, Any]:
        return {"run": self._run_id, "began": time.time(), "machines": 0, "unstored": {}}

    @property
    def machines(self) -> int:
        """How many have opened the run's feeds."""
        return int(self._data["machines"])

    @property
    def unstored(self) -> dict[str, dict[str, Any]]:
        """Spools that may hold items which their feed lacks."""
        spools: dict[str, dict[str, Any]] = self._data["unstored"]
        return spools

    def written_elsewhere(self, path: Path) -> bool:
        """Whether the file may be the work of this run, though this machine has no record of it."""
        if self.machines < 2 or not path.exists():
            return False
        found = path.stat()
        return bool(found.st_size and found.st_mtime >= self._data["began"])

    async def update(self, change: Callable[[dict[str, Any]], object] = lambda data: None) -> None:
        def swap(store: Store) -> dict[str, Any]:
            while True:
                stored, version = store.get_value(_NAME)
                old = stored if stored and stored["run"] == self._run_id else None
                data = copy.deepcopy(old) or self._blank()
                change(data)
                if data == old or store.swap_value(_NAME, data, version):
                    return data

        self._data = await self._conn.call(swap)

    async def enrol(self, *, alone: bool) -> int:
        """Take a machine's number. With `alone`, what the run did before no longer counts."""

        def add(data: dict[str, Any]) -> None:
            if alone:
                data.update(self._blank())
            data["machines"] += 1

        await self.update(add)
        return self.machines
