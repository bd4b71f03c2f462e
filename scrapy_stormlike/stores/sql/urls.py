"""The table of URLs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.stores.base import Window
from scrapy_stormlike.stores.clients.database import Database
from scrapy_stormlike.stores.encoding import (
    decode,
    encode,
    encode_metadata,
    escape,
    new_version,
    unescape,
)
from scrapy_stormlike.stores.sql.hosts import HostRecord
from scrapy_stormlike.stores.sql.schema import NEVER

_CONTENT = ["due", "version", "status", "cause", "url", "metadata", "request", "private"]
_COLUMNS = ["crawl", "id", "host", *_CONTENT]
_HOST_NAME = "(SELECT name FROM stormlike_hosts h WHERE h.id = u.host)"
_STATUSES = {status.value: status for status in Status}
# sqlite3 binds a plain str much faster than a subclass of it.
_NAMES = {status: status.value for status in Status}


class Entry(NamedTuple):
    """What the counts know of a row."""

    host: int
    status: str
    cause: str
    due: int


class UrlTable:
    def __init__(self, db: Database, crawl: int) -> None:
        self._db = db
        self._crawl = crawl
        self._key = "encode(id, 'hex')" if db.dialect == "postgresql" else "lower(hex(id))"
        self._row = ", ".join([self._key, *_CONTENT])

    def entries(self, keys: Iterable[str]) -> dict[str, tuple[int, Entry]]:
        """The version and entry of each row that exists."""
        found = self._db.query_many(
            6,
            f"SELECT {self._key}, version, host, status, cause, due FROM stormlike_urls "
            "WHERE crawl = ? AND id IN ?",
            *(self._crawl, _ids(keys)),
        )
        return {key: (version, Entry(*entry)) for key, version, *entry in found}

    def known(self, keys: Iterable[str]) -> set[str]:
        return set(self._keys("crawl = ? AND id IN ?", self._crawl, _ids(keys)))

    def write(
        self, rows: Sequence[UrlRecord], hosts: Mapping[str, HostRecord], *, replace: bool
    ) -> list[tuple[int, str, str, int]]:
        """Store the rows, and return their entries."""
        crawl, version = self._crawl, new_version()
        records = [
            (
                crawl,
                bytearray.fromhex(row.key),  # sqlite3 binds this faster than bytes, too.
                hosts[row.host].id,
                NEVER if row.due is None else row.due,
                version,
                _NAMES[row.status],
                row.cause and escape(row.cause),
                escape(row.url),
                metadata,
                "" if row.request is None else encode(row.request),
                private,
            )
            for row, metadata, private in zip(
                rows, encode_metadata(rows), _encode_private(rows), strict=True
            )
        ]
        key = _COLUMNS[:2] if replace else ()
        self._db.insert("stormlike_urls", _COLUMNS, records, key=key, replace=_CONTENT)
        return [(record[2], record[5], record[6], record[3]) for record in records]

    def delete(self, keys: Iterable[str]) -> None:
        self._db.execute(
            "DELETE FROM stormlike_urls WHERE crawl = ? AND id IN ?", self._crawl, _ids(keys)
        )

    def get(self, keys: Iterable[str]) -> list[UrlRecord]:
        return self._rows("id IN ?", _ids(keys))

    def keys_of(self, host: int) -> list[str]:
        return self._keys("host = ?", host)

    def first_keys(self) -> list[str]:
        return self._keys("crawl = ? ORDER BY id LIMIT 2500", self._crawl)

    def scan(self, status: Status | None, host: int | None) -> Iterator[UrlRecord]:
        """Walk the keys a stretch at a time, so that a rare match makes no statement long."""
        # The sum keeps the planner off the index of queues.
        wanted = {"status": status and _NAMES[status], "host + 0": host}
        filters = {column: value for column, value in wanted.items() if value is not None}
        where = "id > ? AND id <= ?" + "".join(f" AND {column} = ?" for column in filters)
        start, last = b"", b"\xff" * 16
        while start != last:
            ends = self._db.query(
                "SELECT id FROM stormlike_urls WHERE crawl = ? AND id > ? "
                "ORDER BY id LIMIT 1 OFFSET 999",
                *(self._crawl, start),
            )
            end = bytes(ends[0][0]) if ends else last
            yield from self._rows(where, start, end, *filters.values())
            start = end

    def read(self, windows: Sequence[Window], hosts: Sequence[int]) -> list[list[UrlRecord]]:
        selects, params = [], []
        for number, (window, host) in enumerate(zip(windows, hosts, strict=True)):
            after, bounds = self._after(window.after)
            selects.append(
                f"SELECT * FROM (SELECT {number} AS w, {self._row} FROM stormlike_urls "
                f"WHERE host = ? AND due <= ? {after} ORDER BY due, id LIMIT ?) AS w{number}"
            )
            params += [host, min(window.until, NEVER - 1), *bounds, window.limit + len(window.skip)]
        found = self._db.query_many(2 + len(_CONTENT), " UNION ALL ".join(selects), *params)
        found.sort(key=lambda record: (record[2], record[1]))
        skips = [set(window.skip) for window in windows]
        results: list[list[UrlRecord]] = [[] for _ in windows]
        for number, *record in found:
            window, rows = windows[number], results[number]
            if len(rows) < window.limit and record[0] not in skips[number]:
                rows.append(_row(window.host, record))
        return results

    def _after(self, after: tuple[int, str] | None) -> tuple[str, list[Any]]:
        if after is None:
            return "", []
        # The key may be a mere bound, such as "", with any number of digits.
        due, key = after[0], bytes.fromhex(after[1].ljust(32, "0")) if after[1] else b""
        if self._db.dialect == "mysql":  # It would not seek to a pair.
            return "AND (due > ? OR due = ? AND id > ?)", [due, due, key]
        return "AND (due, id) > (?, ?)", [due, key]

    def _keys(self, where: str, *params: Any) -> list[str]:
        sql = f"SELECT {self._key} FROM stormlike_urls WHERE {where}"
        return [key for (key,) in self._db.query_many(1, sql, *params)]

    def _rows(self, where: str, *params: Any) -> list[UrlRecord]:
        found = self._db.query_many(
            2 + len(_CONTENT),
            f"SELECT {_HOST_NAME}, {self._row} FROM stormlike_urls u WHERE crawl = ? AND {where}",
            *(self._crawl, *params),
        )
        return [_row(unescape(host), record) for host, *record in found]


def _encode_private(rows: Iterable[UrlRecord]) -> Iterator[str]:
    """Rows that were found together mostly have the same."""
    last: object = {}
    text = "{}"
    for row in rows:
        if row.private != last:
            last, text = row.private, encode(row.private)
        yield text


def _ids(keys: Iterable[str]) -> list[bytes]:
    return sorted(map(bytes.fromhex, keys))


def _row(host: str, record: Sequence[Any]) -> UrlRecord:
    key, due, version, status, cause, url, metadata, request, private = record
    return UrlRecord(
        key,
        host,
        unescape(url),
        _STATUSES[status],
        None if due == NEVER else due,
        unescape(cause),
        {} if metadata == "{}" else decode(metadata),
        decode(request) if request else None,
        {} if private == "{}" else decode(private),
        version,
    )
