import pytest

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.sinks.indexers import open_indexer
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.clients import versions
from tests.support.gateway import Gateway
from tests.support.servers import params


@pytest.mark.parametrize(
    ("product", "old", "new"),
    [
        ("PostgreSQL", "9.5.25", "11.3 (Debian 11.3-1)"),
        ("MySQL", "5.7.44-log", "8.0.19"),
        ("MariaDB", "10.5.9-MariaDB", "10.11.6-MariaDB-0+deb12u1"),
        ("Redis", "6.0.16", "6.2.0"),
        ("Elasticsearch", "7.9.3", "7.10.2"),
        ("Solr", "8.11.4", "10.0.0"),
        ("OpenSearch", "1.3.20", ""),
    ],
)
def test_versions_are_compared_as_numbers(product, old, new):
    versions.refuse_older("It", product, new)
    with pytest.raises(ConfigError, match=f"It runs {product} {old}, which is too old"):
        versions.refuse_older("It", product, old)


@pytest.mark.parametrize("name", params())
def test_a_server_that_is_too_old_is_refused_by_name(server, name, monkeypatch):
    monkeypatch.setattr(versions, "OLDEST", dict.fromkeys(versions.OLDEST, "99.0"))
    product = name.removesuffix("cloud")
    with pytest.raises(ConfigError, match=rf"(?i)runs {product} \d.*Use {product} 99.0 or later"):
        open_store(server(name).url(), "c", {})


@pytest.mark.parametrize("name", params("opensearch"))
def test_elasticsearch_need_not_tell_its_version(server, name):
    with Gateway(server(name).url()) as gateway, open_indexer(gateway.url(), {}) as index:
        gateway.fault = lambda r: r.path == "/" and (200, {"version": {"number": "6.8.23"}})
        with pytest.raises(ConfigError, match=r"runs Elasticsearch 6\.8\.23"):
            index.prepare()
        gateway.fault = lambda r: r.path == "/" and (403, {"error": "no monitor privilege"})
        index.prepare()
        assert index.exists()
