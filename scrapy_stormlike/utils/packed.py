"""Reading files that may be compressed or zipped, as their names tell."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any
from zipfile import BadZipFile, ZipFile

# zipfile raises RuntimeError for a member that is encrypted, or packed in an unknown way.
UNREADABLE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, BadZipFile)

_CHUNK = 1 << 16
_UNPACKERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def chunks(file: Any, name: str) -> Iterator[bytes]:
    if unpack := _UNPACKERS.get(PurePath(name).suffix.lower()):
        file = unpack(file)
    return iter(lambda: file.read1(_CHUNK), b"")


def members(archive: ZipFile) -> list[str]:
    """Without folders, and the hidden files that macOS adds."""
    names = archive.namelist()
    return [n for n in names if not n.endswith("/") and not PurePath(n).name.startswith(".")]
