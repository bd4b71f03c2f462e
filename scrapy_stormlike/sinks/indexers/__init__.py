"""Search indexes. Each backend's driver is imported only when its URL asks for it."""

from __future__ import annotations

from importlib import import_module

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.indexing import INDEX_URL
from scrapy_stormlike.sinks.indexers.base import Indexer
from scrapy_stormlike.stores.clients.urls import engine_of, shown

_BACKENDS = {
    "sqlite": "sqlite.SqliteIndexer",
    "postgresql": "postgresql.PostgresqlIndexer",
    "postgres": "postgresql.PostgresqlIndexer",
    "mysql": "mysql.MysqlIndexer",
    "mariadb": "mysql.MysqlIndexer",
    "elasticsearch": "elasticsearch.ElasticsearchIndexer",
    "opensearch": "elasticsearch.ElasticsearchIndexer",
    "solr": "solr.SolrIndexer",
    "stdout": "stdout.StdoutIndexer",
}


def open_indexer(url: str | None, settings: Source) -> Indexer:
    """The index at `url`. Nothing connects until it is used."""
    if not url:
        raise ConfigError(f"This crawl has no index. Set {INDEX_URL.full_name}.")
    backend = _BACKENDS.get(engine_of(url))
    if backend is None:
        raise ConfigError(
            f"{INDEX_URL.full_name} = {shown(url)!r} is not an index. Use a URL that starts with "
            "sqlite:///, postgresql://, mysql://, elasticsearch+http://, opensearch+http:// or "
            "solr+http://, or stdout:."
        )
    module, _, name = backend.partition(".")
    indexer: Indexer = getattr(import_module(f"{__name__}.{module}"), name)(url, settings)
    return indexer
