"""The file of changes. These functions block."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from scrapy_stormlike.errors import ConfigError, StorageError

_PARAMETER = re.compile(r"%\((\w+)\)([-#0 +]*\d*(?:\.\d+)?[a-z])")


def feed_path(template: str, spider: object, started: int) -> Path:
    """Fill in parameters as Scrapy does, with the time at which the run started."""
    time = datetime.fromtimestamp(started // 1000, UTC).isoformat().replace(":", "-")

    def fill(match: re.Match[str]) -> str:
        try:
            return f"%{match[2]}" % (time if match[1] == "time" else getattr(spider, match[1]),)
        except (AttributeError, TypeError, ValueError) as error:
            raise ConfigError(
                f"STORMLIKE_CHANGES_FEED = {template!r} is not valid: {match[0]} cannot be "
                f"filled in ({error}). Use %(time)s, or an attribute of the spider."
            ) from None

    return Path(_PARAMETER.sub(fill, template)).absolute()


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            yield file
    except OSError as error:
        raise StorageError(f"STORMLIKE_CHANGES_FEED {path} cannot be written: {error}") from None


def _encoded(line: str) -> bytes:
    # A lone surrogate becomes the escape that JSON has for it.
    return line.encode(errors="backslashreplace") + b"\n"


def size(path: Path) -> int:
    """The file's length. It is created if need be."""
    with _opened(path) as file:
        return file.seek(0, os.SEEK_END)


def append(path: Path, lines: Collection[str]) -> None:
    with _opened(path) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        gap = b"" if file.read(1) in {b"", b"\n"} else b"\n"
        file.write(gap + b"".join(map(_encoded, lines)))
        file.flush()
        os.fsync(file.fileno())


def unwritten(path: Path, offset: int, lines: Collection[str]) -> list[str]:
    """Those of `lines` that an append at `offset` did not get to. A torn one is cut off."""
    if not path.exists():
        return list(lines)
    missing = {_encoded(line): line for line in lines}
    with _opened(path) as file:
        file.seek(offset)
        for found in file:
            if not found.endswith(b"\n") and any(line.startswith(found) for line in missing):
                file.truncate(offset)
                break
            missing.pop(found, None)
            offset += len(found)
        os.fsync(file.fileno())
    return list(missing.values())
