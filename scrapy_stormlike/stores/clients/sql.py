"""Choosing a SQL database by its URL. A driver is imported only when it is chosen."""

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.stores.clients.database import Database
from scrapy_stormlike.utils.urls import redact

SCHEMES = ("sqlite", "postgresql", "postgres", "mysql", "mariadb")


def connect(url: str) -> Database:
    """The database at `url`, whose scheme is one of `SCHEMES`."""
    scheme = url.partition(":")[0].lower()
    if scheme == "sqlite":
        from scrapy_stormlike.stores.clients.sqlite import SQLite

        return SQLite(url)
    extra = "postgresql" if scheme.startswith("postgres") else "mysql"
    try:
        if extra == "postgresql":
            from scrapy_stormlike.stores.clients.sql_postgresql import PostgreSQL

            return PostgreSQL(url)
        from scrapy_stormlike.stores.clients.sql_mysql import MySQL

        return MySQL(url)
    except ImportError as error:
        raise ConfigError(
            f"{redact(url)} needs a driver: pip install 'scrapy-stormlike[{extra}]'"
        ) from error
