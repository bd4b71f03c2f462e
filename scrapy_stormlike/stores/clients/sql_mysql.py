"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

import json
import math
import ssl
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql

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

_URL_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")
_CONFLICTS = {1062, 1213}
# Full disk, too many connections, shutdown, network, lock time-out, read-only replica, killed.
_PASSING = {1021, 1040, 1053, 1114, 1158, 1159, 1160, 1161, 1203, 1205, 1226, 1290, 1317, 1792}
_PASSING |= {1047, 1836, 1927, 4031}
_CLIENT_ERRORS = range(2000, 3000)
_RAISE_PACKET_SIZE = "Raise max_allowed_packet on the server."
_REFUSALS = {
    1044: "Check that the database exists, and grant this user access.",
    1045: "Check the user and password in the URL.",
    1049: "Create it, or correct the URL.",
    1130: "Allow this client on the server.",
    1142: "Let this user create and change tables.",
    1698: "Check the user and password in the URL.",
    3159: "Add ssl_ca to the URL.",
}


class MySQL(Database):
    dialect = "mysql"
    driver_errors = (pymysql.Error, OSError)
    commit = ("COMMIT", "SET wait_timeout = DEFAULT")

    def __init__(self, url: str) -> None:
        super().__init__(redact(url))
        # MySQL has no time-out for idle transactions, so that for idle connections stands in.
        self.begin = (f"SET wait_timeout = {IDLE_TIMEOUT}", "START TRANSACTION")
        self._largest_packet = math.inf
        try:
            self._options = _options(url)
        except ValueError:
            raise ConfigError(
                f"{self.label} is not valid. Use mysql://user:password@host:3306/database, with "
                f"special characters percent-encoded. Options: {', '.join(_URL_OPTIONS)}."
            ) from None
        except OSError as error:
            raise ConfigError(f"{self.label}: cannot load a TLS file: {error}.") from None

    def now(self) -> int:
        [(now,)] = self.query("SELECT FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000)")
        return int(now)

    def has_table(self, name: str) -> bool:
        return bool(
            self.query(
                "SELECT 1 FROM information_schema.tables "
                "WHERE table_schema = DATABASE() AND table_name = ?",
                name,
            )
        )

    def set_up(self, work: Callable[[], T]) -> T:
        [(version,)] = self.query("SELECT VERSION()")
        refuse_older(self.label, "MariaDB" if "MariaDB" in version else "MySQL", version)
        # Creating a table ends a transaction, so the lock is the connection's.
        try:
            self.execute(self.begin[0])
            [(locked,)] = self.query(
                "SELECT GET_LOCK(LEFT(CONCAT('stormlike.', DATABASE()), 64), ?)", STATEMENT_TIMEOUT
            )
            if not locked:
                raise Unavailable(f"{self.label}: another process is creating the tables.")
            return work()
        finally:
            self.close()

    def _upsert(
        self, table: str, key: Sequence[str], replace: Sequence[str], add: Sequence[str]
    ) -> str:
        changes = [f"{column} = VALUES({column})" for column in replace]
        changes += [f"{column} = {column} + VALUES({column})" for column in add]
        return f"ON DUPLICATE KEY UPDATE {', '.join(changes) or f'{key[0]} = {key[0]}'}"

    def _insert(self, table: str, columns: Sequence[str], rows: Rows, upsert: str) -> None:
        sql = f"INSERT INTO {table} ({', '.join(columns)}) "
        sql += f"VALUES ({', '.join(['%s'] * len(columns))}) {upsert}".rstrip()
        try:
            with self._cursor() as cursor:
                # PyMySQL joins the rows into statements of up to a megabyte.
                cursor.executemany(sql, rows)
        except Conflict:
            raise
        except Unavailable:
            # The server hangs up on a statement that is too long, which looks like an outage.
            self._check_sizes(rows)
            raise

    def _check_sizes(self, rows: Rows) -> None:
        # JSON's escapes are about as long as MySQL's.
        size = max(len(json.dumps(row, ensure_ascii=False, default=repr).encode()) for row in rows)
        if size > self._largest_packet:
            raise StorageError(
                f"{self.label}: a row of {size:,} bytes is too large. {_RAISE_PACKET_SIZE}"
            )

    def _open(self) -> Any:
        connection = pymysql.connect(
            **self._options,
            charset="utf8mb4",
            autocommit=True,
            client_flag=pymysql.constants.CLIENT.FOUND_ROWS,
            connect_timeout=CONNECT_TIMEOUT,
            read_timeout=STATEMENT_TIMEOUT,
            write_timeout=STATEMENT_TIMEOUT,
            sql_mode="STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION",
            init_command=f"SET time_zone = '+00:00', innodb_lock_wait_timeout = {LOCK_TIMEOUT}, "
            f"net_read_timeout = {IDLE_TIMEOUT}, net_write_timeout = {IDLE_TIMEOUT}",
        )
        cursor = connection.cursor()
        cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        # Less what a statement needs beside its values.
        cursor.execute("SELECT @@max_allowed_packet - 1000")
        [self._largest_packet] = cursor.fetchone()
        return connection

    def _bind(self, sql: str, params: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        head, *tails = sql.replace("%", "%%").split("?")
        parts, values = [head], []
        for param, tail in zip(params, tails, strict=True):
            if isinstance(param, list):
                marks = ",".join(["%s"] * len(param)) or "SELECT 1 FROM DUAL WHERE FALSE"
                parts += f"({marks})", tail
                values += param
            else:
                parts += "%s", tail
                values.append(param)
        return "".join(parts), values

    def _translate(self, error: Exception) -> StormlikeError:
        code = error.args[0] if error.args else 0
        reason = str(error.args[-1] if error.args else "") or "the connection was lost"
        message = f"{self.label}: {reason.rstrip('.')}."
        if code in _CONFLICTS:
            return Conflict(message)
        if code in _REFUSALS:
            return ConfigError(f"{message} {_REFUSALS[code]}")
        if code == 1153:
            return StorageError(f"{message} {_RAISE_PACKET_SIZE}")
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            return ConfigError(f"{message} Check ssl_ca in the URL.")
        lost = code in _CLIENT_ERRORS or isinstance(error, pymysql.InterfaceError | OSError)
        return Unavailable(message) if lost or code in _PASSING else StorageError(message)


def _options(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query, strict_parsing=True))
    database = parts.path.strip("/")
    if not database or "@" in database or parts.fragment or query.keys() - _URL_OPTIONS:
        raise ValueError
    options: dict[str, Any] = {
        "host": parts.hostname or "localhost",
        "port": parts.port or 3306,
        "user": unquote(parts.username or "") or None,
        "password": unquote(parts.password or "").encode(),
        "database": unquote(database),
        "unix_socket": query.pop("unix_socket", None),
    }
    if query:
        options["ssl"] = context = ssl.create_default_context(cafile=query.get("ssl_ca"))
        if "ssl_cert" in query:
            context.load_cert_chain(query["ssl_cert"], query.get("ssl_key"))
    return options
