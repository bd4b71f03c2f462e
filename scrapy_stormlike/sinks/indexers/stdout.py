"""An index that only prints: a line of JSON for each write and deletion."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from scrapy_stormlike.errors import ConfigError, StorageError
from scrapy_stormlike.sinks.indexers.base import FORMAT, Entry, Fields, Indexer, Ref

_KEEPS_NOTHING = "The index stdout: keeps nothing to read. Set STORMLIKE_INDEX_URL to another."


def _line(action: str, ref: Ref, **more: Any) -> str:
    head = {"format": FORMAT, "action": action, "id": ref.id, "key": ref.key, "suffix": ref.suffix}
    return json.dumps(head | more) + "\n"


def _print(lines: Iterable[str]) -> None:
    try:
        sys.stdout.write("".join(lines))
        sys.stdout.flush()
    except OSError as error:
        raise StorageError(f"Documents cannot be written to standard output: {error}") from None


class StdoutIndexer(Indexer):
    readable = False

    def exists(self) -> bool:
        return True

    def prepare(self) -> None:
        pass

    def marks(self, refs: Collection[Ref]) -> dict[Ref, str]:
        return {}

    def write(self, entries: Sequence[Entry]) -> dict[Ref, str]:
        _print(_line("index", entry.ref, fields=entry.fields) for entry in entries)
        return {}

    def set_marks(self, marks: Mapping[Ref, str]) -> None:
        pass

    def delete(self, refs: Collection[Ref]) -> None:
        _print(_line("delete", ref) for ref in refs)

    def documents(self) -> Iterator[Fields]:
        raise ConfigError(_KEEPS_NOTHING)

    def find(self, words: Sequence[str], limit: int) -> list[Fields]:
        raise ConfigError(_KEEPS_NOTHING)

    def close(self) -> None:
        pass
