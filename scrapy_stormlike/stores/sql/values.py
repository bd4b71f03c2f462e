"""The table of named values."""

from __future__ import annotations

from collections.abc import Collection
from hashlib import blake2b
from typing import Any

from scrapy_stormlike.stores.base import Value
from scrapy_stormlike.stores.clients.database import Conflict, Database
from scrapy_stormlike.stores.encoding import decode, encode, escape, new_version, unescape
from scrapy_stormlike.utils.batching import batches

_COLUMNS = ["crawl", "id", "version", "name", "data"]
_HEAD = 200


def _id(name: str) -> bytes:
    """Short enough for any index, and starting as the name does."""
    raw = name.encode(errors="surrogatepass")
    if len(raw) <= _HEAD:
        return raw
    return raw[:_HEAD] + blake2b(raw, digest_size=16).hexdigest().encode()


class ValueTable:
    def __init__(self, db: Database, crawl: int) -> None:
        self._db = db
        self._crawl = crawl

    def get(self, names: Collection[str]) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for batch in batches(map(_id, names)):
            found |= self._select("id IN ?", batch)
        return found

    def starting_with(self, prefix: str) -> dict[str, Value]:
        head = _id(prefix)[:_HEAD]
        found = self._select("id >= ? AND id < ?", head, head + b"\xff")
        return {name: value for name, value in found.items() if name.startswith(prefix)}

    def put(self, values: dict[str, Any]) -> None:
        records = sorted(self._record(name, data) for name, data in values.items())
        self._db.insert(
            "stormlike_values", _COLUMNS, records, key=_COLUMNS[:2], replace=_COLUMNS[2:]
        )

    def swap(self, name: str, data: Any, version: Any) -> bool:
        if version is not None:
            return bool(
                self._db.execute(
                    "UPDATE stormlike_values SET version = ?, data = ? "
                    "WHERE crawl = ? AND id = ? AND version = ?",
                    *(new_version(), encode(data), self._crawl, _id(name), version),
                )
            )
        try:
            self._db.insert("stormlike_values", _COLUMNS, [self._record(name, data)])
        except Conflict:
            return False
        return True

    def delete(self, names: Collection[str]) -> None:
        for batch in batches(map(_id, names)):
            self._db.execute(
                "DELETE FROM stormlike_values WHERE crawl = ? AND id IN ?", self._crawl, batch
            )

    def clear(self) -> None:
        self._db.execute("DELETE FROM stormlike_values WHERE crawl = ?", self._crawl)

    def _record(self, name: str, data: Any) -> tuple[int, bytes, int, str, str]:
        return self._crawl, _id(name), new_version(), escape(name), encode(data)

    def _select(self, where: str, *params: Any) -> dict[str, Value]:
        found = self._db.query_many(
            3,
            f"SELECT name, data, version FROM stormlike_values WHERE crawl = ? AND {where}",
            *(self._crawl, *params),
        )
        return {unescape(name): Value(decode(data), version) for name, data, version in found}
