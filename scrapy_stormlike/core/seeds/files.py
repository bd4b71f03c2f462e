"""The lines of seed files, which may be compressed or zipped."""

from __future__ import annotations

import io
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from scrapy_stormlike.core.seeds.lines import MAX_LINE
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings import resources
from scrapy_stormlike.utils.packed import UNREADABLE, chunks, members

_WORKBOOKS = {".xls", ".xlsx", ".ods", ".numbers"}


def text_files(source: str) -> Iterator[tuple[str, Iterator[str]]]:
    """The name and the lines of the file, or of each file in it if it is a zip file."""
    try:
        if source == "-":
            yield "Standard input", _lines(sys.stdin.buffer, "Standard input")
        elif not Path(source).exists():
            yield source, _lines(io.BytesIO(resources.read_text(source).encode()), source)
        elif source.lower().endswith(".zip"):
            with zipfile.ZipFile(source) as archive:
                for member in members(archive):
                    with archive.open(member) as packed:
                        yield (name := f"{source}/{member}"), _lines(packed, name)
        else:
            with Path(source).open("rb") as file:
                yield source, _lines(file, source)
    except UNREADABLE as error:
        raise _unreadable(source, error) from None


def _lines(file: Any, name: str) -> Iterator[str]:
    """Without their ends. One that is too long is cut, though not so far that it would pass."""
    if PurePath(name).suffix.lower() in _WORKBOOKS:
        raise _unreadable(name, "it is a workbook. Save it as CSV, in UTF-8.")
    rest = ""
    try:
        for text in resources.decode_chunks(chunks(file, name), name):
            if "\0" in text:
                raise _unreadable(name, "it is not text. Unpack it, or save it as UTF-8.")
            *lines, rest = (rest + text).split("\n")
            rest = rest[: MAX_LINE + 1]
            yield from lines
    except UNREADABLE as error:
        raise _unreadable(name, error) from None
    if rest:
        yield rest


def _unreadable(name: str, reason: object) -> ConfigError:
    return ConfigError(f"The seed file {name} cannot be read: {reason}")
