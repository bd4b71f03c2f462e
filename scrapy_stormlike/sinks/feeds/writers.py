"""The files that Scrapy's exporters write to. They pass whole items on, to a feed or its spool."""

from __future__ import annotations

import codecs
import io
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import IO, Any

from scrapy.exporters import BaseItemExporter, CsvItemExporter, JsonItemExporter

from scrapy_stormlike._internals.feeds import around_header
from scrapy_stormlike.sinks.feeds import files, ledger, spool
from scrapy_stormlike.sinks.feeds.batches import Batch
from scrapy_stormlike.sinks.feeds.registry import FeedRegistry

logger = logging.getLogger(__name__)


def as_json(writes: list[bytes]) -> list[str]:
    return [data.decode("latin-1") for data in writes]


def from_json(writes: list[str]) -> list[bytes]:
    return [data.encode("latin-1") for data in writes]


class Buffer(io.BufferedIOBase):
    """Keeps each write apart, since post-processing plugins see them so."""

    def __init__(self) -> None:
        self._writes: list[bytes] = []
        self.size = 0

    def write(self, data: Any) -> int:
        self._writes.append(bytes(data))
        self.size += len(data)
        return len(data)

    def take(self) -> list[bytes]:
        writes, self._writes, self.size = self._writes, [], 0
        return writes

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True  # Else UTF-16 text gets no byte order mark.

    def tell(self) -> int:
        return self.size


class Writer(ABC):
    """Writes one batch for one worker."""

    def __init__(self, batch: Batch, worker: str, buffering: Collection[str]) -> None:
        self.batch, self._worker, self._buffering = batch, worker, buffering
        self._is_marked = False
        self.buffer = Buffer()
        self._head: list[bytes] = []

    def open(self) -> Any:
        return self.buffer

    def begin(self, exporter: BaseItemExporter, tail: list[bytes]) -> None:
        """Set aside what comes before and after the items, which a file must have only once."""
        self._head = self.buffer.take()
        with self.batch.record.edit() as record:
            record.setdefault("head", as_json(self._head))
            record["tail"] = as_json(tail)
            record["commas"] = isinstance(exporter, JsonItemExporter)
        if isinstance(exporter, JsonItemExporter):
            exporter.first_item = False
        elif isinstance(exporter, CsvItemExporter):
            around_header(exporter, partial(self._take_header, exporter))

    def _take_header(self, exporter: CsvItemExporter, write_header: Callable[[], None]) -> None:
        with self.batch.record.edit() as record:
            # Another first item may have other fields, or have them in another order.
            may_differ = self.batch.feed.is_direct and exporter.fields_to_export
            if "columns" in record and not may_differ:
                exporter.fields_to_export = record["columns"]
            write_header()
            if not self.buffer.size:
                exporter.stream.write("")  # The byte order mark.
            self._head += self.buffer.take()
            if "columns" not in record:
                record["head"] = as_json(self._head)
            columns = exporter.fields_to_export
            record["columns"] = (
                dict(columns) if isinstance(columns, Mapping) else list(columns or ()) or None
            )

    def _owner(self) -> str:
        """A worker may begin to hold items late. What it wrote until then does not come again."""
        if self._buffering:
            return self._worker
        if not self._is_marked:
            with self.batch.record.edit() as record:
                record["final"] = self._is_marked = True
        return f"{self._worker}.final"

    @abstractmethod
    def flush(self) -> None:
        """Hand the buffered items to the operating system."""

    def close(self) -> None:
        self.flush()


class SpoolWriter(Writer):
    def __init__(self, batch: Batch, worker: str, buffering: Collection[str]) -> None:
        super().__init__(batch, worker, buffering)
        self.next_part()

    def next_part(self) -> None:
        self.part = self.batch.folder / f"{time.time_ns()}.{self._worker}.part"

    def flush(self) -> None:
        if writes := self.buffer.take():
            if not self.part.name.endswith(ending := f".{self._owner()}.part"):
                self.part = self.batch.folder / f"{time.time_ns()}{ending}"
            try:
                spool.append(self.part, writes)
            except OSError:
                self.next_part()  # Nothing can be read after a torn record.
                raise


class OpaqueWriter(SpoolWriter):
    """Gives the exporter a real file, and spools it once it is finished."""

    def open(self) -> IO[bytes]:
        self._path = self.batch.folder / "unfinished"
        self._file = self._path.open("w+b")
        return self._file

    def begin(self, exporter: BaseItemExporter, tail: list[bytes]) -> None:
        with self.batch.record.edit() as record:
            record["head"] = record["tail"] = []

    def close(self) -> None:
        self._file.close()
        draft = self.part.with_suffix(".draft")
        with self._path.open("rb") as file:
            spool.append(draft, [])
            for block in files.blocks(file, 0, files.size_of(file)):
                spool.append(draft, [block])
        draft.replace(self.part)
        self._path.unlink()


class DirectWriter(Writer):
    """Appends lines to a local file. It opens the file each time, so that it can be rotated."""

    def __init__(
        self,
        batch: Batch,
        worker: str,
        buffering: Collection[str],
        registry: FeedRegistry,
        *,
        may_replay: bool,
        shares_header: bool,
    ) -> None:
        super().__init__(batch, worker, buffering)
        self.path = batch.path.absolute()
        self.has_written = False
        self._registry, self._may_replay, self._shares_header = registry, may_replay, shares_header
        self._end = -1

    def begin(self, exporter: BaseItemExporter, tail: list[bytes]) -> None:
        super().begin(exporter, tail)
        self._exporter = exporter
        self._encoder = codecs.getincrementalencoder(exporter.encoding or "utf-8")()
        self._bom = self._encoder.encode("")

    def flush(self) -> None:
        if self.buffer.size:
            self._append(b"".join(self.buffer.take()))

    def close(self) -> None:
        self._append(b"".join(self.buffer.take()))

    def _append(self, data: bytes) -> None:
        if self.has_written:
            with files.locked(self.path) as file:
                self._write(file, data, has_header=True)
            return
        # Always in this order, as when the feed is rewound.
        with self.batch.feed.lock, files.locked(self.path) as file:
            with self.batch.record.edit() as record:
                elsewhere = self._registry.written_elsewhere(self.path)
                is_ours = record.get("claimed") or elsewhere
                if self.batch.feed.options.get("overwrite") and not is_ours:
                    file.truncate(0)
                record["claimed"] = True
            head = b"".join(self._head).removeprefix(self._bom)
            with files.mapped(file) as content:
                end = len(content) if is_ours else len(self._bom + head) * self._shares_header
                has_header = content.find(head, 0, end) >= 0
            self._write(file, data, has_header=has_header)
        self.has_written = bool(data)

    def _write(self, file: IO[bytes], data: bytes, *, has_header: bool) -> None:
        if not data:
            return
        if files.size_of(file) != self._end:
            self._mend(file)
        if not files.size_of(file):
            self._put(file, "head", b"".join(self._head))
        elif not has_header:
            self._put(file, "head", b"".join(self._head).removeprefix(self._bom))
        self._put(file, self._owner(), data)
        self._end = files.size_of(file)

    def _put(self, file: IO[bytes], owner: str, data: bytes) -> None:
        if data and (self._may_replay or self._buffering):
            ledger.note(self.batch.folder / f"{owner}.ledger", file, data)
        file.write(data)

    def _mend(self, file: IO[bytes]) -> None:
        exporter, is_whole, terminator = self._exporter, files.is_json, "\n"
        if isinstance(exporter, CsvItemExporter):
            dialect: Any = exporter.csv_writer.dialect
            # Within a run, a row that is not ended is torn, however many columns it has.
            is_new = not self.has_written and not self._shares_header
            columns = len(list(exporter.fields_to_export or ())) if is_new else 0
            is_whole = partial(files.is_row, columns=columns, dialect=dialect)
            terminator = dialect.lineterminator
        if not terminator.endswith("\n") or self._encoder.encode("\n") != b"\n":
            return
        if cut := files.mend_last_line(file, terminator.encode(), is_whole):
            logger.warning("Cut %d bytes of a torn last line from the feed %s.", cut, self.path)
