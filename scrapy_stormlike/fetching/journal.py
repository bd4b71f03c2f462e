"""A run's downloads, in one file that is only appended to.

It is a cache. Whatever is torn, damaged or does not fit is left out, and so is fetched again.
"""

from __future__ import annotations

import logging
import os
import shutil
import struct
from pathlib import Path

from isal import isal_zlib

logger = logging.getLogger(__name__)

LARGEST = 8 << 30

_HEADER = struct.Struct("<I16s8sQ")
"""The checksum of the rest, the key, the variant, and the size of the compressed data."""
_SHARE_OF_FREE_SPACE = 0.5


class Journal:
    def __init__(self, path: Path, largest: int = LARGEST) -> None:
        """Raises OSError."""
        self._file = open(  # noqa: SIM115
            path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)
        )
        self._entries: dict[bytes, list[tuple[bytes, int, int]]] = {}
        self._size = self._index()
        free = shutil.disk_usage(path.parent).free
        self._largest = min(largest, self._size + int(free * _SHARE_OF_FREE_SPACE))

    def _index(self) -> int:
        end, offset = self._file.seek(0, os.SEEK_END), 0
        while offset + _HEADER.size <= end:
            self._file.seek(offset)
            _, key, variant, size = _HEADER.unpack(self._file.read(_HEADER.size))
            if not size or offset + _HEADER.size + size > end:
                break
            self._entries.setdefault(key, []).append((variant, offset, _HEADER.size + size))
            offset += _HEADER.size + size
        self._file.truncate(offset)
        return offset

    def take(self, key: bytes, variant: bytes, *, exact: bool) -> bytes | None:
        """The next of what earlier processes wrote under `key`."""
        entries = self._entries.get(key, [])
        entry = next((entry for entry in entries if entry[0] == variant or not exact), None)
        if entry is None:
            return None
        entries.remove(entry)
        if not entries:
            del self._entries[key]
        try:
            self._file.seek(entry[1])
            record = self._file.read(entry[2])
            if int.from_bytes(record[:4], "little") == isal_zlib.crc32(record[4:]):
                return isal_zlib.decompress(record[_HEADER.size :])
        except OSError as error:
            logger.debug("A record of the journal cannot be read: %s", error)
        return None

    def add(self, key: bytes, variant: bytes, data: bytes) -> bool:
        """Return whether it was written."""
        if self._size >= self._largest:
            return False
        packed = isal_zlib.compress(data, 1)
        rest = _HEADER.pack(0, key, variant, len(packed))[4:] + packed
        record = isal_zlib.crc32(rest).to_bytes(4, "little") + rest
        self._size += len(record)
        try:
            if self._size <= self._largest and self._file.write(record) == len(record):
                return True
        except OSError as error:
            logger.debug("The journal cannot be written: %s", error)
        logger.info("The journal is full. A resume would fetch the rest of this run again.")
        self._largest = 0
        return False

    def close(self) -> None:
        self._file.close()
