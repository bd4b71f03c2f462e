"""Which bytes of a local feed are ours, so that they can be taken out again, and no others."""

from __future__ import annotations

import logging
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from scrapy_stormlike.sinks.feeds import spool
from scrapy_stormlike.sinks.feeds.files import Content, blocks, locked, mapped, size_of, splice

logger = logging.getLogger(__name__)

_PLACE = struct.Struct("<QQI")
_ANCHOR = 256
_FUTILE_SEARCHES = 8


class _Entry(NamedTuple):
    offset: int
    size: int
    context: int
    """The checksum of the bytes just before."""
    anchor: bytes
    """The first bytes, to find it by if it has moved."""
    checksums: array[int]
    """One a line."""


def _lines(content: Content, start: int, end: int) -> Iterator[bytes]:
    end = min(end, len(content))
    while start < end:
        stop = content.find(b"\n", start, end) + 1 or end
        yield content[start:stop]
        start = stop


def note(ledger: Path, file: IO[bytes], data: Content) -> None:
    """Record that `data` is about to be appended to `file`."""
    offset = size_of(file)
    context = zlib.crc32(b"".join(blocks(file, max(0, offset - _ANCHOR), offset)))
    checksums = array("I", map(zlib.crc32, _lines(data, 0, len(data))))
    place = _PLACE.pack(offset, len(data), context)
    spool.append(ledger, [place, data[:_ANCHOR], checksums.tobytes()])


def _entries(ledger: Path) -> Iterator[_Entry]:
    for place, anchor, checksums in spool.read(ledger):
        offset, size, context = _PLACE.unpack(place)
        yield _Entry(offset, size, context, anchor, array("I", checksums))


def _matching(content: Content, start: int, entry: _Entry) -> int:
    """How many of the entry's bytes are at `start`, in whole lines."""
    size = 0
    lines = _lines(content, start, start + entry.size)
    for line, checksum in zip(lines, entry.checksums, strict=False):
        if zlib.crc32(line) != checksum:
            break
        size += len(line)
    return size


def _is_torn(content: Content, start: int, size: int, entry: _Entry) -> bool:
    """Whether the file ends within the entry, of which `size` bytes match."""
    return (
        start < len(content) < start + entry.size
        and content.find(b"\n", start + size) < 0
        and entry.anchor.startswith(content[start : start + _ANCHOR])
    )


def _search(content: Content, floor: int, near: int, entry: _Entry) -> int | None:
    best = None
    start = content.find(entry.anchor, floor)
    while start >= 0 and (best is None or abs(start - near) < abs(best - near)):
        if _matching(content, start, entry) == entry.size:
            best = start
        start = content.find(entry.anchor, start + 1)
    return best


def _locate(content: Content, entries: Iterable[_Entry], *, whole: bool) -> list[tuple[int, int]]:
    """The ranges that still hold the entries, in order."""
    ranges: list[tuple[int, int]] = []
    floor = shift = futile = 0
    for entry in entries:
        before = content[max(0, entry.offset - _ANCHOR) : entry.offset]
        if not ranges and zlib.crc32(before) == entry.context:
            # Nothing has moved so far, so equal items further up are an earlier run's.
            floor = entry.offset
        start = max(floor, entry.offset + shift)
        size = _matching(content, start, entry)
        if size < entry.size and _is_torn(content, start, size, entry):
            size = len(content) - start
        elif size < entry.size:
            found = _search(content, floor, start, entry) if futile < _FUTILE_SEARCHES else None
            if found is not None:
                start, size = found, entry.size
            elif whole:
                size = 0
        futile = 0 if size else futile + 1
        if size:
            ranges.append((start, start + size))
            floor, shift = start + size, start - entry.offset
    return ranges


def withdraw(path: Path, ledgers: list[Path], *, whole: bool = False) -> None:
    """Take what the ledgers record out of the feed. With `whole`, leave what was edited."""
    if ledgers and path.is_file():
        with locked(path) as file:
            entries = sorted(chain.from_iterable(map(_entries, ledgers)))
            with mapped(file) as content:
                ranges, size = _locate(content, entries, whole=whole), len(content)
            if missing := sum(e.size for e in entries) - sum(end - at for at, end in ranges):
                logger.warning(
                    "The feed %s lacks %d bytes that this run wrote, or they were edited. "
                    "Their items are written again.",
                    path,
                    missing,
                )
            _cut(file, ranges, size)
            for ledger in ledgers:
                ledger.unlink(missing_ok=True)
    for ledger in ledgers:
        ledger.unlink(missing_ok=True)


def _cut(file: IO[bytes], ranges: list[tuple[int, int]], size: int) -> None:
    if not ranges:
        return
    starts = [start for start, _ in ranges[1:]] + [max(size, size_of(file))]
    kept = [(end, start) for (_, end), start in zip(ranges, starts, strict=True) if end < start]
    if kept:
        splice(file, ranges[0][0], chain.from_iterable(blocks(file, *span) for span in kept))
    else:
        file.truncate(ranges[0][0])
