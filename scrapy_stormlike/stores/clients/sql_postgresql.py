"""PostgreSQL, through psycopg."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from scrapy_stormlike.errors import ConfigError, StorageError, StormlikeError, Unavailable
from scrapy_stormlike.stores.clients.database import (
    CONNECT_TIMEOUT,
    IDLE_TIMEOUT,
    LOCK_TIMEOUT,
    STATEMENT_TIMEOUT,
    Conflict,
    Database,
    Rows,
)
from scrapy_stormlike.stores.clients.versions import refuse_older
from scrapy_stormlike.utils.urls import redact

T = TypeVar("T")

_SET_UP_LOCK = int.from_bytes(b"stormlik")
_DEFAULTS = {
    "application_name": "scrapy-stormlike",
    "client_encoding": "utf8",
    "connect_timeout": CONNECT_TIMEOUT,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_CONFLICTS = ("23505", "40001", "40P01")
# Connection, idle time-out, read-only standby, resources, lock time-out, shutdown or cancel.
_PASSING = ("08", "25P03", "25006", "53", "55P03", "57")
# libpq gives no SQLSTATE for a refused login.
_REFUSALS = {
    "authentication failed": "Check the user and password in the URL.",
    "no password supplied": "Give a password in the URL or in PGPASSWORD.",
    "does not exist": "Create it, or correct the URL.",
    "pg_hba.conf": "Allow this client on the server.",
    "permission denied": "Grant this user access.",
    "not permitted to log in": "Grant this user access.",
    "certificate": "Check sslmode and sslrootcert in the URL.",
    "does not support SSL": "Check sslmode in the URL.",
    "invalid ": "Correct the URL.",
}


class _Connection(psycopg.Connection[Any]):
    """Gives up on a server that is connected but silent, which libpq would wait on for ever."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(_with_deadline(gen), *args, **kwargs)


def _with_deadline(steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    # The server's own time-out should come first.
    deadline = time.monotonic() + 1.1 * STATEMENT_TIMEOUT
    try:
        wanted = next(steps)
        while True:
            ready = yield wanted
            if not ready and time.monotonic() > deadline:
                raise psycopg.OperationalError("the server does not answer")
            wanted = steps.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result


class PostgreSQL(Database):
    dialect = "postgresql"
    driver_errors = (psycopg.Error,)
    begin = ("BEGIN ISOLATION LEVEL READ COMMITTED",)

    def __init__(self, url: str) -> None:
        super().__init__(redact(url))
        try:
            given = conninfo_to_dict("postgresql:" + url.partition(":")[2])
            # libpq would take what follows a bare @ in a password for the host, and show it.
            valid = "@" not in str(given.get("host")) + str(given.get("dbname"))
        except (psycopg.Error, ValueError):
            valid = False
        if not valid:
            raise ConfigError(
                f"{self.label} is not valid. Use postgresql://user:password@host:5432/database, "
                "with special characters percent-encoded and only libpq's options."
            )
        self._options: dict[str, Any] = _DEFAULTS | given
        self.session |= {
            "idle_in_transaction_session_timeout": f"{IDLE_TIMEOUT}s",
            "lock_timeout": f"{LOCK_TIMEOUT}s",
            "statement_timeout": f"{STATEMENT_TIMEOUT}s",
        }

    def now(self) -> int:
        [(now,)] = self.query("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)")
        return int(now)

    def has_table(self, name: str) -> bool:
        # Not to_regclass, whose cache may predate the lock that `set_up` has waited for.
        return bool(
            self.query(
                "SELECT 1 FROM pg_tables "
                "WHERE tablename = ? AND schemaname = ANY(current_schemas(false))",
                name,
            )
        )

    def set_up(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            self.execute("SELECT pg_advisory_xact_lock(?)", _SET_UP_LOCK)
            return work()

        return self.transaction(alone)

    def _insert(self, table: str, columns: Sequence[str], rows: Rows, upsert: str) -> None:
        names = ", ".join(columns)
        # One JSON value is far cheaper for psycopg to send than thousands of parameters.
        records = [dict(zip(columns, row, strict=True)) for row in rows]
        self.execute(
            f"INSERT INTO {table} ({names}) "
            f"SELECT {names} FROM json_populate_recordset(NULL::{table}, ?::json) {upsert}",
            json.dumps(records, default=lambda data: "\\x" + data.hex()),
        )

    def _open(self) -> psycopg.Connection[Any]:
        connection = _Connection.connect(autocommit=True, prepare_threshold=None, **self._options)
        try:
            version = connection.info.parameter_status("server_version") or ""
            refuse_older(self.label, "PostgreSQL", version)
            connection.execute(
                "SELECT set_config(key, value, false) FROM json_each_text(%s::json)",
                [json.dumps(self.session)],
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def _bind(self, sql: str, params: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        return sql.replace("%", "%%").replace("IN ?", "= ANY(?)").replace("?", "%s"), params

    def _translate(self, error: psycopg.Error) -> StormlikeError:
        state = error.sqlstate or ""
        reason = str(error).partition("\n")[0].rpartition("FATAL:")[2].strip().rstrip(".")
        message = f"{self.label}: {redact(reason)}."
        if state in _CONFLICTS:
            return Conflict(message)
        if state == "42501":
            return ConfigError(f"{message} Let this user create and change tables.")
        if self._connection is None:
            for words, advice in _REFUSALS.items():
                if words in reason:
                    return ConfigError(f"{message} {advice}")
        lost = not state and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
        return Unavailable(message) if lost or state.startswith(_PASSING) else StorageError(message)
