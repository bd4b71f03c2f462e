"""The tables, and setting them up."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b

from scrapy_stormlike.stores.clients.database import Database
from scrapy_stormlike.stores.formats import CURRENT, Format

NEVER = 2**62
"""Stands for a `due` of None: the databases disagree on where NULL sorts."""

_TYPES = {
    "sqlite": {"int": "INTEGER", "key": "BLOB", "name": "BLOB", "text": "TEXT"},
    "postgresql": {"int": "BIGINT", "key": "BYTEA", "name": "BYTEA", "text": "TEXT"},
    "mysql": {"int": "BIGINT", "key": "BINARY(16)", "name": "VARBINARY(255)", "text": "LONGTEXT"},
}
_TABLES = {
    "crawls": "id {int} PRIMARY KEY, name {text}",
    "urls": """crawl INTEGER, id {key}, host {int}, due {int}, version {int}, status {text},
        cause {text}, url {text}, metadata {text}, request {text}, private {text},
        PRIMARY KEY (crawl, id)""",
    "hosts": """id {int} PRIMARY KEY, crawl INTEGER, name {text}, due {int}, size {int},
        counts {text}, ready INTEGER, free_at {int}, owner {text}, epoch {int}, expires {int},
        not_before {int}, parked INTEGER, state {text}""",
    "counts": "crawl INTEGER, slot {int}, label {text}, n {int}, PRIMARY KEY (crawl, slot)",
    "values": """crawl INTEGER, id {name}, version {int}, name {text}, data {text},
        PRIMARY KEY (crawl, id)""",
    "format": "version INTEGER PRIMARY KEY",
}
_INDEXES = {
    "urls": {"queue": "host, due, id"},
    "hosts": {
        "due": "crawl, ready, parked, due",
        "free": "crawl, ready, free_at",
        "leased": "crawl, expires",
        "size": "crawl, size",
    },
}


def hash64(text: str) -> int:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def prepare(db: Database) -> None:
    """Create what is missing."""

    def create() -> None:
        if not _is_set_up(db):
            for statement in _statements(db.dialect):
                db.execute(statement)
            write_format(db, CURRENT)

    if not _is_set_up(db):
        db.set_up(create)


def _is_set_up(db: Database) -> bool:
    return db.has_table("stormlike_format") and bool(db.query("SELECT 1 FROM stormlike_format"))


def read_format(db: Database) -> Format:
    [versions] = db.query("SELECT MAX(version), MIN(version) FROM stormlike_format")
    return Format(*versions)


def write_format(db: Database, new: Format) -> None:
    """Call it within a transaction, or `set_up`."""
    versions = sorted(set(new))
    db.insert("stormlike_format", ["version"], [[n] for n in versions], key=["version"])
    db.execute("DELETE FROM stormlike_format WHERE NOT (version IN ?)", versions)


def _statements(dialect: str) -> Iterator[str]:
    for name, columns in _TABLES.items():
        table = f"stormlike_{name}"
        create = f"CREATE TABLE IF NOT EXISTS {table} ({columns.format_map(_TYPES[dialect])}"
        indexes = _INDEXES.get(name, {}).items()
        if dialect == "mysql":
            # Its DDL is not rolled back, so each table comes whole or not at all.
            inline = "".join(f", INDEX {table}_{index} ({on})" for index, on in indexes)
            yield f"{create}{inline}) ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
        else:
            yield f"{create})"
            yield from (f"CREATE INDEX {table}_{index} ON {table} ({on})" for index, on in indexes)
