"""Status stores. Each is imported only when its URL is opened."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.stores.clients.urls import shown
from scrapy_stormlike.stores.migrations import migrate

if TYPE_CHECKING:
    from scrapy_stormlike.settings.declare import Source
    from scrapy_stormlike.stores.base import Store

# By scheme: the module, which also names the extra that it imports, and the class.
_STORES = {
    scheme: (module, name)
    for module, name, schemes in [
        ("sql", "SqlStore", "sqlite postgresql postgres mysql mariadb"),
        ("redis", "RedisStore", "redis rediss"),
        ("elasticsearch", "ElasticsearchStore", "elasticsearch+http elasticsearch+https"),
        ("elasticsearch", "ElasticsearchStore", "opensearch+http opensearch+https"),
        ("solr", "SolrStore", "solr+http solr+https"),
    ]
    for scheme in schemes.split()
}


def open_store(url: str, crawl: str, settings: Source, *, read_only: bool = False) -> Store:
    """Connect to one crawl's part of the store at `url`, setting the store up if it is new.

    A store of an earlier format is migrated, unless the caller promises to be `read_only`: looking
    at a crawl must neither lock out the release that runs it, nor wait for that to stop. The crawl
    "" is only for listing the others.
    """
    store = _connect(url, crawl, settings)
    if crawl and not read_only:
        try:
            store.check_durability()
            migrate(store, lambda name: _connect(url, name, settings))
        except BaseException:
            store.close()
            raise
    return store


def _connect(url: str, crawl: str, settings: Source) -> Store:
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower()
    if not separator or scheme not in _STORES:
        raise ConfigError(
            f"STORMLIKE_STATUS_URL = {shown(url)!r} is not valid. Use a URL that starts with one "
            f"of {', '.join(f'{known}://' for known in _STORES)}, such as sqlite:///status.db."
        )
    module, name = _STORES[scheme]
    try:
        store: Store = getattr(import_module(f"{__name__}.{module}"), name)(
            f"{scheme}://{rest}", crawl, settings
        )
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{shown(url)} needs the module {error.name}: pip install 'scrapy-stormlike[{module}]'"
        ) from error
    return store
