"""Files of records, each a list of byte strings. A record that a kill tore is not read."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

_HEADER = struct.Struct("<QQ")
"""The sizes of a record's table of lengths, and of its strings."""


def append(path: Path, strings: list[bytes]) -> None:
    lengths = array("Q", map(len, strings))
    table = lengths.tobytes()
    with path.open("ab") as file:
        file.write(b"".join([_HEADER.pack(len(table), sum(lengths)), table, *strings]))


def read(path: Path) -> Iterator[list[bytes]]:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            table_size, size = _HEADER.unpack(header)
            table, strings = file.read(table_size), file.read(size)
            if len(table) + len(strings) < table_size + size:
                return
            yield list(map(BytesIO(strings).read, array("Q", table)))
