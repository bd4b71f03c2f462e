"""Logins, TLS and failures, through a gateway to the real servers."""

import logging
import threading
from base64 import b64encode
from contextlib import closing

import pytest
from elasticsearch import Elasticsearch

from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable
from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient
from scrapy_stormlike.stores.clients.solr import SolrClient
from tests.support.daemon import free_port
from tests.support.gateway import Gateway
from tests.support.servers import params

both = pytest.mark.parametrize("name", params("opensearch", "solr"))
elastic = pytest.mark.parametrize("name", params("opensearch"))


@pytest.fixture
def url(server, name):
    return server(name).url()


def answers(url, **settings):
    settings = {f"STORMLIKE_{name}": value for name, value in settings.items()}
    if url.startswith("solr"):
        with closing(SolrClient(url, settings)) as client:
            return "status" in client.request("admin/cores", {"core": client.name})
    with closing(ElasticsearchClient(url, settings)) as client:
        return "hits" in client.search(f"{client.name}*", {"size": 0})


@both
def test_a_login(url, caplog):
    caplog.set_level(logging.DEBUG)
    with Gateway(url, "Basic " + b64encode(b"me:p@ss/word").decode()) as gateway:
        assert answers(gateway.url("me:p%40ss%2Fword@"))
        with pytest.raises(ConfigError, match="refused the login") as caught:
            answers(gateway.url("me:s3cret@"))
    assert "s3cret" not in str(caught.value)
    assert not any(secret in caplog.text for secret in ("s3cret", "p@ss", "p%40ss", "Basic "))


@both
@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_tls(url, tmp_path):
    with Gateway(url).secure(tmp_path) as gateway:
        assert answers(gateway.url(), SERVER_CA_FILE=tmp_path / "ca.pem")
        assert answers(gateway.url(), SERVER_VERIFY_TLS=False)
        with pytest.raises(ConfigError, match=r"not trusted.*STORMLIKE_SERVER_CA_FILE"):
            answers(gateway.url())
        other_name = gateway.url().replace("127.0.0.1", "localhost")
        with pytest.raises(ConfigError, match="not trusted"):
            answers(other_name, SERVER_CA_FILE=tmp_path / "ca.pem")
    with pytest.raises(ConfigError, match="does not speak TLS"):
        answers(url.replace("+http:", "+https:"))


@both
def test_a_client_certificate(url, tmp_path):
    trust = {"SERVER_CA_FILE": tmp_path / "ca.pem"}
    with Gateway(url).secure(tmp_path, mutual=True) as gateway:
        # The server's alert races the closing of the connection.
        with pytest.raises((ConfigError, Unavailable)):
            answers(gateway.url(), **trust)
        assert not gateway.requests
        assert answers(gateway.url(), SERVER_CERT_FILE=tmp_path / "client.pem", **trust)


@elastic
def test_a_cloud_id_an_api_key_and_compression(url, tmp_path):
    encoded = b64encode(b"id:key").decode()
    with Gateway(url, f"ApiKey {encoded}").secure(tmp_path) as gateway:
        # The host is the deployment's id, a dot, and its domain.
        cloud_id = "test:" + b64encode(f"0.0.1:{gateway.server_port}$127$".encode()).decode()
        for key in (encoded, "id:key"):
            assert answers(
                "elasticsearch+https:///x",
                ELASTICSEARCH_CLOUD_ID=cloud_id,
                ELASTICSEARCH_API_KEY=key,
                ELASTICSEARCH_COMPRESS=True,
                SERVER_CA_FILE=tmp_path / "ca.pem",
            )
    assert [request.headers["content-encoding"] for request in gateway.requests] == ["gzip"] * 2


@elastic
def test_the_users_own_client_stays_open(url):
    with Gateway(url, "Bearer token") as gateway:
        address = f"http://127.0.0.1:{gateway.server_port}"
        with Elasticsearch(address, bearer_auth="token") as client:
            assert answers("elasticsearch+http:///x", ELASTICSEARCH_CLIENT=lambda: client)
            assert answers("elasticsearch+http:///x", ELASTICSEARCH_CLIENT=client)


@both
def test_a_node_that_is_down_is_passed_over(url):
    down = f"127.0.0.1:{free_port()}"
    assert all(answers(url.replace("://", f"://{down},")) for _ in range(6))
    with pytest.raises(Unavailable, match=f"{down}.* is out of reach.*refused"):
        answers(f"{url.partition('//')[0]}//{down}/solr/x")


@both
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("drop", Unavailable, "out of reach"),
        ((429, {"error": {"reason": "queue full", "msg": "queue full"}}), Unavailable, "429.*full"),
        ((502, "<html>\nBad gateway\n</html>"), Unavailable, "502"),
        ((403, {"error": "no permission"}), ConfigError, "denied access.*no permission"),
        ((400, {"error": "first\nsecond"}), StorageError, "400.*first second"),
        ((200, "<html>Welcome</html>"), ConfigError, "another kind of server"),
    ],
)
def test_a_failure_is_one_clear_line(url, fault, error, message):
    with Gateway(url) as gateway:
        gateway.fault = lambda request: fault
        with pytest.raises(error, match=message) as caught:
            answers(gateway.url())
    assert "\n" not in str(caught.value)
    assert f"127.0.0.1:{gateway.server_port}" in str(caught.value)


@both
def test_a_silent_server_times_out(url):
    given_up = threading.Event()
    with Gateway(url) as gateway:
        gateway.fault = lambda request: given_up.wait(60) and "drop"
        with pytest.raises(Unavailable, match="timed out"):
            answers(gateway.url(), SERVER_TIMEOUT="50ms")
        given_up.set()


@pytest.mark.parametrize("name", params("solr"))
def test_a_missing_configset_is_explained(url):
    with closing(SolrClient(url, {})) as client:
        for _ in range(2):
            with pytest.raises(ConfigError, match=r"lacks the configset absent\. Copy"):
                client.create(client.name, "absent")
        assert not client.exists(client.name)
