"""SQLite's WAL-reset bug needs a commit during a checkpoint, so there must be none."""

import sqlite3
from contextlib import closing

from scrapy_stormlike.stores.clients import sql


def test_nobody_can_write_during_a_checkpoint_and_the_log_stays_small(tmp_path):
    path, attempts = tmp_path / "status.db", []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(path, timeout=0)) as other:
                try:
                    other.execute("INSERT INTO pages VALUES ('')")
                    attempts.append("written")
                except sqlite3.OperationalError as error:
                    attempts.append(str(error))

    with closing(sql.connect(f"sqlite:///{path}")) as db:
        db.execute("CREATE TABLE pages (body)")
        assert db.query("PRAGMA wal_autocheckpoint") == [(0,)]
        db._connection.set_trace_callback(try_to_write)
        for _ in range(20):
            db.transaction(lambda: db.execute("INSERT INTO pages VALUES (zeroblob(4000000))"))
            assert (tmp_path / "status.db-wal").stat().st_size < 40_000_000
        assert attempts == ["database is locked"] * 2
        assert db.query("SELECT count(*) FROM pages") == [(20,)]
