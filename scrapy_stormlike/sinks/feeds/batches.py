"""A feed's records in the run's folder, which the workers of one machine share.

A batch is one file of a feed. A feed without batches has one, which all workers write to.
"""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from scrapy.extensions.feedexport import FileFeedStorage

from scrapy_stormlike.sinks.feeds import ledger

_USERINFO = re.compile(r"(?<=://)[^/]*@")


def numbered(uri: str, number: int) -> str:
    """`items.json.gz` becomes `items-2.json.gz`."""
    return re.sub(r"(\.?[^/\\.]*)([^/\\]*)$", rf"\1-{number}\2", uri, count=1)


def without_userinfo(uri: str) -> str:
    return _USERINFO.sub("", uri, count=1)


def with_userinfo(uri: str, model: str) -> str:
    found = _USERINFO.search(model)
    return uri.replace("://", f"://{found[0]}", 1) if found else uri


class Record:
    """A JSON object in a file."""

    def __init__(self, path: Path, lock: FileLock) -> None:
        self._path, self._lock = path, lock

    def read(self) -> dict[str, Any]:
        try:
            data: dict[str, Any] = json.loads(self._path.read_bytes())
        except FileNotFoundError:
            return {}
        return data

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        with self._lock:
            self._path.parent.mkdir(exist_ok=True)
            data = self.read()
            yield data
            draft = self._path.with_suffix(".draft")
            draft.write_text(json.dumps(data))
            draft.replace(self._path)


@dataclass
class Feed:
    folder: Path
    options: dict[str, Any]
    storage: Any = FileFeedStorage
    uri: str = ""
    """As configured. The records leave its password out."""
    is_direct: bool = False
    """Items go straight to the file, and not to a spool."""
    is_opaque: bool = False
    is_shared: bool = True
    """It has one batch. Else each batch has one worker."""
    is_rolled: bool = False
    """The spool is appended to the feed and emptied, rather than stored whole each time."""
    is_deferred: bool = False
    """What is stored cannot be taken back, so it waits for the end of the run."""
    lock: FileLock = field(init=False)
    record: Record = field(init=False)

    def __post_init__(self) -> None:
        self.lock = FileLock(self.folder / "lock")
        self.record = Record(self.folder / "feed.json", self.lock)

    @property
    def is_local(self) -> bool:
        return self.storage is FileFeedStorage

    @property
    def is_batched(self) -> bool:
        return bool(self.options.get("batch_item_count"))

    def batches(self) -> list[Batch]:
        numbers = sorted(int(path.parent.name) for path in self.folder.glob("*/batch.json"))
        return [Batch(self, number) for number in numbers]

    def take_batch(self, worker: str, name: Callable[[int], str]) -> Batch:
        """The batch that this worker writes next. It keeps the name that it first had."""
        with self.record.edit() as feed:
            if self.is_shared:
                number = 1
            elif feed.get("free"):
                number = feed["free"].pop(0)
            else:
                number = feed.get("batches", 0) + 1
            feed["batches"] = max(number, feed.get("batches", 0))
            batch = Batch(self, number)
            with batch.record.edit() as record:
                if "uri" not in record:
                    uri = without_userinfo(name(number))
                    others = [] if self.is_batched else self.batches()
                    is_taken = any(other.record.read()["uri"] == uri for other in others)
                    record["uri"] = numbered(uri, number) if is_taken else uri
                record["owner"] = None if self.is_shared else worker
        return batch

    def rewind(self, workers: frozenset[str] | None) -> None:
        """Drop what these workers wrote, or with None all that the run wrote."""
        with self.record.edit() as feed:
            for batch in self.batches():
                record = batch.record.read()
                if workers is None or (record["owner"] in workers and not record.get("final")):
                    batch.clear()
                    feed["free"] = sorted({*feed.get("free", ()), batch.number})
                else:
                    for worker in workers if self.is_shared else workers & {record["owner"]}:
                        batch.drop(worker)


class Batch:
    def __init__(self, feed: Feed, number: int) -> None:
        self.feed, self.number = feed, number
        self.folder = feed.folder / str(number)
        self.record = Record(self.folder / "batch.json", feed.lock)

    @property
    def uri(self) -> str:
        return with_userinfo(self.record.read()["uri"], self.feed.uri)

    @property
    def path(self) -> Path:
        return Path(FileFeedStorage(self.uri).path)

    def parts(self) -> list[Path]:
        """The spool: files named `TIME.WORKER[.final].part`, oldest first."""
        return sorted(self.folder.glob("*.part"))

    def drop(self, worker: str) -> None:
        for part in self.folder.glob(f"*.{worker}.part"):
            part.unlink()
        if self.feed.is_direct:
            ledger.withdraw(self.path, list(self.folder.glob(f"{worker}.ledger")))

    def clear(self) -> None:
        for part in self.parts():
            part.unlink()
        if self.feed.is_local:
            path = self.path
            ledgers = list(self.folder.glob("*.ledger"))
            if self.feed.options.get("overwrite") and self.record.read().get("claimed"):
                if path.exists():
                    path.write_bytes(b"")
                for stale in ledgers:
                    stale.unlink()
            else:
                ledger.withdraw(path, ledgers, whole=not self.feed.is_direct)
            if not self.feed.is_shared and path.is_file() and not path.stat().st_size:
                path.unlink()
        with self.record.edit() as record:
            if "head" in record and record.get("claimed") and not self.feed.is_local:
                record["blank"] = record["head"] + record["tail"]
            for name in record.keys() - {"uri", "blank"}:
                del record[name]
            record["owner"] = None

    def forget(self) -> None:
        with self.feed.lock:
            (self.folder / "batch.json").unlink(missing_ok=True)
            shutil.rmtree(self.folder, ignore_errors=True)
