from base64 import b64decode
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient
from scrapy_stormlike.stores.clients.endpoint import Endpoint
from scrapy_stormlike.stores.clients.solr import SolrClient


def parse(url):
    return Endpoint.parse(url, http_port=9200, example="EXAMPLE")


def test_the_parts_of_a_url():
    endpoint = parse("opensearch+http://a.example,[::1]:9201/behind/proxy/crawl/?shards=2")
    assert endpoint.origins == ["http://a.example:9200", "http://[::1]:9201"]
    assert (endpoint.path, endpoint.name) == ("/behind/proxy", "crawl")
    assert (endpoint.options, endpoint.authorization) == ({"shards": 2}, None)
    assert parse("solr+HTTPS://a.example/solr/x").origins == ["https://a.example:443"]


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_password_survives(password):
    endpoint = parse(f"solr+http://me:{quote(password, safe='')}@a.example/solr/x")
    assert b64decode(endpoint.authorization.split()[1]).decode() == f"me:{password}"


@given(st.text(":/@,[]?=&%#.a1 "))
def test_any_text_is_an_endpoint_or_a_config_error(rest):
    try:
        assert parse(f"solr+http://{rest}").name
    except ConfigError as error:
        assert "EXAMPLE" in str(error)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("elasticsearch+http://me:s3cret@a.example:9200", "a name after the host"),
        ("elasticsearch+http://me:s3cret@a.example:port/x", "bad host or port"),
        ("elasticsearch+http://me:s3cret@a.example/x,y", "a name after the host"),
        ("elasticsearch+http://me:s3cret@a.example/x?shard=2", "only options"),
        ("elasticsearch+http://a.example/x?password=s3cret", "only options"),
        ("elasticsearch+http://a.example/x?shards=0", "at least 1"),
        ("elasticsearch+http://me:s3cret@a.example/Crawl", "lower case"),
        ("elasticsearch+https:///x", "ELASTICSEARCH_CLOUD_ID"),
        ("solr+http://me:s3cret@a.example/x", "/solr/NAME"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        (SolrClient if url.startswith("solr") else ElasticsearchClient)(url, {})
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ELASTICSEARCH_CLOUD_ID", "not:valid"),
        ("ELASTICSEARCH_CLIENT", "no.such.module"),
        ("ELASTICSEARCH_CLIENT", dict),
        ("ELASTICSEARCH_API_KEY", "two\nlines"),
        ("SERVER_CA_FILE", "no-such-file.pem"),
        ("SERVER_CA_FILE", __file__),
        ("SERVER_CERT_FILE", __file__),
        ("SERVER_TIMEOUT", "never"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    host = "" if name.endswith(("CLOUD_ID", "CLIENT")) else "127.0.0.1"
    with pytest.raises(ConfigError, match=f"STORMLIKE_{name}"):
        ElasticsearchClient(f"elasticsearch+https://{host}/x", {f"STORMLIKE_{name}": value})
