"""Changing a local feed that other processes may be appending to."""

from __future__ import annotations

import csv
import json
import logging
import mmap
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

logger = logging.getLogger(__name__)

Content: TypeAlias = bytes | mmap.mmap

_BLOCK = 1 << 22
_SPLICE = struct.Struct("<QQ")
"""Where the new end of a file begins, and how long the file was."""


def size_of(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)


def check_writable(path: Path) -> None:
    """Fail at the first item, as Scrapy does, rather than when the file is made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        path.open("ab").close()
    else:
        tempfile.TemporaryFile(dir=path.parent).close()


@contextmanager
def locked(path: Path) -> Iterator[IO[bytes]]:
    """The file, open for appending, to the exclusion of every other crawl of ours."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
        if _journal(file).exists():
            _finish_splice(file)
        yield file


@contextmanager
def mapped(file: IO[bytes]) -> Iterator[Content]:
    if not size_of(file):
        yield b""
        return
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def sync(path: Path) -> None:
    """Put the file on disk, and its name."""
    if not path.exists():
        return
    with path.open("ab") as file:
        os.fsync(file.fileno())
    with suppress(OSError):  # Not every system can open or sync a folder.
        folder = os.open(path.resolve().parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def blocks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    for at in range(start, end, _BLOCK):
        file.seek(at)
        yield file.read(min(_BLOCK, end - at))


def splice(file: IO[bytes], offset: int, end: Iterable[bytes]) -> None:
    """Replace all from `offset` on. If a kill cuts this short, whoever next locks it finishes."""
    journal, size = _journal(file), size_of(file)
    draft = journal.with_suffix(".draft")
    try:
        with draft.open("wb") as copy:
            copy.write(_SPLICE.pack(offset, size))
            copy.writelines(end)
            copy.flush()
            os.fsync(copy.fileno())
            # Scrapy itself appends without a lock.
            copy.writelines(blocks(file, size, size_of(file)))
        draft.replace(journal)
    finally:
        draft.unlink(missing_ok=True)
    # In place, since a rename would cut off whoever has the file open.
    file.truncate(offset)
    _append_journal(file, 0)


def _journal(file: IO[bytes]) -> Path:
    path = Path(file.name)
    return path.with_name(f".{path.name}.splice")


def _append_journal(file: IO[bytes], done: int) -> None:
    with _journal(file).open("rb") as copy:
        copy.seek(_SPLICE.size + done)
        shutil.copyfileobj(copy, file, _BLOCK)
    file.flush()
    os.fsync(file.fileno())
    _journal(file).unlink()


def _finish_splice(file: IO[bytes]) -> None:
    journal, size = _journal(file), size_of(file)
    with journal.open("rb") as copy:
        offset, old_size = _SPLICE.unpack(copy.read(_SPLICE.size))
        done = min(size - offset, journal.stat().st_size - _SPLICE.size)
        agrees = done >= 0 and all(
            block == copy.read(len(block)) for block in blocks(file, offset, offset + done)
        )
    if agrees:
        _append_journal(file, done)
    elif offset < old_size <= size:
        journal.unlink()  # It had not begun.
    else:
        rescued = Path(f"{file.name}.rescued")
        with journal.open("rb") as copy, rescued.open("ab") as kept:
            kept.writelines(blocks(copy, _SPLICE.size, size_of(copy)))
        journal.unlink()
        logger.warning(
            "The feed %s was changed after a kill had cut its writing short. "
            "What was being written is in %s.",
            file.name,
            rescued,
        )


def _last_line_start(file: IO[bytes], end: int, terminator: bytes) -> int:
    while end > 0:
        start = max(0, end - _BLOCK)
        file.seek(start)
        if (found := file.read(end - start + len(terminator) - 1).rfind(terminator)) >= 0:
            return start + found + len(terminator)
        end = start
    return 0


def mend_last_line(file: IO[bytes], terminator: bytes, is_whole: Callable[[bytes], bool]) -> int:
    """End the last line if it is whole, else cut it off. Return how many bytes went."""
    size = size_of(file)
    file.seek(max(0, size - 1))
    if file.read(1) in {b"", b"\n"}:
        return 0
    # Within a CSV field a line may end too, but mostly without the carriage return.
    start = _last_line_start(file, size, terminator) or _last_line_start(file, size, b"\n")
    file.seek(start)
    if is_whole(file.read()):
        file.write(terminator)
        return 0
    file.truncate(start)
    return size - start


def is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def is_row(line: bytes, columns: int, dialect: csv.Dialect) -> bool:
    """Whether it has every column. With only one, that would say nothing."""
    try:
        return 1 < columns == len(next(csv.reader([line.decode("latin-1")], dialect, strict=True)))
    except csv.Error:
        return False
