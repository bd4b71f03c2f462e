"""SQLite, PostgreSQL and MySQL behind one small interface.

Statements use `?` for values. A list goes with `IN ?`. Text must be free of NUL and of lone
surrogates. A `Database` connects when first used and again after an outage, and serves one thread
at a time. It raises `Unavailable` if waiting may help, and otherwise `ConfigError` or
`StorageError`, with the driver's error as the cause.
"""

from __future__ import annotations

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, TypeVar

from scrapy_stormlike.errors import StormlikeError, Unavailable

T = TypeVar("T")
Rows = Sequence[Sequence[Any]]

CONNECT_TIMEOUT = 5
LOCK_TIMEOUT = 10
STATEMENT_TIMEOUT = 60
IDLE_TIMEOUT = 5
"""Seconds after which a server takes back the locks of a client that has gone silent."""

_ATTEMPTS = 8


class Conflict(Unavailable):
    """A deadlock, or a duplicate key: another writer came first."""


class Database(ABC):
    dialect: ClassVar[str]
    """`sqlite`, `postgresql` or `mysql`."""
    driver_errors: ClassVar[tuple[type[Exception], ...]]
    begin: Sequence[str]
    commit: ClassVar[Sequence[str]] = ("COMMIT",)
    for_update: ClassVar[str] = "FOR UPDATE"
    skip_locked: ClassVar[str] = "FOR UPDATE SKIP LOCKED"

    def __init__(self, label: str) -> None:
        self.label = label
        """Names the database in messages. It holds no password."""
        self.session: dict[str, str] = {}
        """PostgreSQL's settings for each new connection."""
        self._connection: Any = None

    @abstractmethod
    def now(self) -> int:
        """Epoch milliseconds, by the database's clock."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def set_up(self, work: Callable[[], T]) -> T:
        """Run `work`, which may create tables, while no other process does the like."""

    def insert(
        self,
        table: str,
        columns: Sequence[str],
        rows: Rows,
        *,
        key: Sequence[str] = (),
        replace: Sequence[str] = (),
        add: Sequence[str] = (),
    ) -> None:
        """Insert many rows, in order.

        With `key`, the columns of the unique index, a row that exists has its `replace` columns
        replaced and its `add` columns added to. Without, it is a `Conflict`.
        """
        if rows:
            self._insert(
                table, columns, rows, self._upsert(table, key, replace, add) if key else ""
            )

    def _upsert(
        self, table: str, key: Sequence[str], replace: Sequence[str], add: Sequence[str]
    ) -> str:
        changes = [f"{column} = excluded.{column}" for column in replace]
        changes += [f"{column} = {table}.{column} + excluded.{column}" for column in add]
        action = f"UPDATE SET {', '.join(changes)}" if changes else "NOTHING"
        return f"ON CONFLICT ({', '.join(key)}) DO {action}"

    @abstractmethod
    def _insert(self, table: str, columns: Sequence[str], rows: Rows, upsert: str) -> None: ...

    @abstractmethod
    def _open(self) -> Any:
        """A new DB-API connection that commits each statement."""

    @abstractmethod
    def _bind(self, sql: str, params: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        """The statement and its values as the driver takes them."""

    @abstractmethod
    def _translate(self, error: Any) -> StormlikeError: ...

    def execute(self, sql: str, *params: Any) -> int:
        """Run a statement, and return the number of rows that it matched."""
        with self._cursor() as cursor:
            cursor.execute(*self._bind(sql, params))
            return int(cursor.rowcount)

    def query(self, sql: str, *params: Any) -> list[Any]:
        with self._cursor() as cursor:
            cursor.execute(*self._bind(sql, params))
            return list(cursor.fetchall())

    def query_many(self, width: int, sql: str, *params: Any) -> list[Any]:
        """`query` for many rows, in no certain order, of `width` text or integer columns."""
        return self.query(sql, *params)

    def transaction(self, work: Callable[[], T]) -> T:
        """Run `work` in a writing transaction, anew if it meets a `Conflict`."""
        for attempt in range(1, _ATTEMPTS):
            with suppress(Conflict):
                return self._transact(work)
            time.sleep(random.uniform(0, 0.01 * attempt))
        return self._transact(work)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self.driver_errors):
                connection.close()

    def _transact(self, work: Callable[[], T]) -> T:
        for statement in self.begin:
            self.execute(statement)
        try:
            result = work()
            for statement in self.commit:
                self.execute(statement)
        except BaseException:
            self._roll_back()
            raise
        return result

    def _roll_back(self) -> None:
        if self._connection is not None:
            try:
                for statement in ("ROLLBACK", *self.commit[1:]):
                    self.execute(statement)
            except StormlikeError:
                self.close()

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            if self._connection is None:
                self._connection = self._open()
            yield self._connection.cursor()
        except self.driver_errors as error:
            translated = self._translate(error)
            if not isinstance(translated, Conflict):
                self.close()
            raise translated from error
