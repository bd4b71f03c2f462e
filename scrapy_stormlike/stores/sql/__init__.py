"""The status store on SQLite, PostgreSQL, MySQL and MariaDB."""

from scrapy_stormlike.stores.sql.store import SqlStore

__all__ = ["SqlStore"]
