"""Making Scrapy's feeds safe to resume, and saying where they cannot be."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import FeedExporter, FileFeedStorage, StdoutFeedStorage

from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.urls import redact

logger = logging.getLogger(__name__)

_CHUNK = 1 << 16


def _last_line_start(file: IO[bytes], end: int, terminator: bytes) -> int:
    while end > 0:
        start = max(0, end - _CHUNK)
        file.seek(start)
        if (found := file.read(end - start + len(terminator) - 1).rfind(terminator)) >= 0:
            return start + found + len(terminator)
        end = start
    return 0


def mend_last_line(file: IO[bytes], *, is_json: bool) -> int:
    """Cut off a line that a kill left unfinished. Return how many bytes went."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 1))
    if file.read(1) in {b"", b"\n"}:
        return 0
    # Within a CSV field a line may end too, but mostly without the carriage return.
    start = _last_line_start(file, size, b"\n" if is_json else b"\r\n")
    start = start or _last_line_start(file, size, b"\n")
    file.seek(start)
    if is_json and _is_json(file.read()):
        file.write(b"\n")
        return 0
    file.truncate(start)
    return size - start


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _try_lock(file: IO[bytes], *, alone: bool) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_EX | fcntl.LOCK_NB) if alone else fcntl.LOCK_SH)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some network file systems have no locks.
    return True


class FeedGuard:
    def __init__(
        self,
        crawler: Crawler,
        exporter: FeedExporter,
        fail: Callable[[Exception], None],
        item_lost: Callable[[str, Exception], None],
    ) -> None:
        self._exporter, self._fail, self._item_lost = exporter, fail, item_lost
        self._held: list[IO[bytes]] = []
        # Scrapy only logs a failed write, after which the page would count as done.
        crawler.signals.disconnect(exporter.item_scraped, signals.item_scraped)
        crawler.signals.connect(self._export, signals.item_scraped)
        crawler.signals.connect(self._close, signals.feed_exporter_closed)

    def open(self) -> None:
        """Call once the feeds have their slots, and before the first item."""
        for slot in self._exporter.slots:
            kind = self._exporter.exporters[slot.format]
            if weakness := self._weakness(slot, kind):
                logger.warning("The feed %s is not crash-safe: %s", redact(slot.uri), weakness)
            elif isinstance(slot.storage, FileFeedStorage):
                is_json = issubclass(kind, JsonLinesItemExporter)
                self._mend(Path(slot.storage.path), is_json=is_json)

    @staticmethod
    def _weakness(slot: Any, kind: type) -> str:
        if not isinstance(slot.storage, FileFeedStorage | StdoutFeedStorage):
            return "it is uploaded on closing, so a kill loses its items. Write to a local file."
        if slot.feed_options.get("postprocessing"):
            return "a kill leaves compressed or post-processed data unreadable. Compress it later."
        if not issubclass(kind, JsonLinesItemExporter | CsvItemExporter):
            return f"a kill leaves the format {slot.format!r} unfinished. Use JSON Lines."
        if slot.feed_options.get("overwrite") and "time)" not in slot.uri_template:
            return "a restart overwrites it, and does not fetch its pages again. Use -o, not -O."
        return ""

    def _mend(self, path: Path, *, is_json: bool) -> None:
        try:
            if not path.is_file():
                return
            file = path.open("r+b")
            self._held.append(file)
            if not is_json and path.stat().st_size:
                logger.warning("The feed %s gets its CSV header again. JSON Lines has none.", path)
            # What looks torn may be a line that another worker is writing.
            if _try_lock(file, alone=True) and (cut := mend_last_line(file, is_json=is_json)):
                logger.warning("Cut %d bytes of a torn last line from the feed %s.", cut, path)
            file.flush()
            _try_lock(file, alone=False)
        except OSError as error:
            self._fail(StorageError(f"the feed {path} cannot be written: {error}"))

    def _export(self, item: Any, spider: Spider) -> None:
        try:
            self._exporter.item_scraped(item, spider)
        except OSError as error:
            self._fail(StorageError(f"a feed cannot be written: {error}"))
        except Exception as error:
            self._item_lost("feed", error)
            raise

    def flush(self) -> None:
        for slot in self._exporter.slots:
            if slot.file is not None and not getattr(slot.file, "closed", False):
                try:
                    if not slot.feed_options.get("postprocessing"):
                        slot.file.flush()
                except OSError as error:
                    message = f"the feed {redact(slot.uri)} cannot be written: {error}"
                    raise StorageError(message) from None

    def _close(self) -> None:
        for file in self._held:
            file.close()
