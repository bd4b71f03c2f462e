"""Status stores. Each is imported only when its URL is opened."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from scrapy_stormlike.clients.urls import shown
from scrapy_stormlike.errors import ConfigError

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


def open_store(url: str, crawl: str, settings: Source) -> Store:
    """Connect to one crawl's part of the store at `url`, setting the store up if it is new."""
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
