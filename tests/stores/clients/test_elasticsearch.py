"""Lost answers, blocks, and what Elastic's and Amazon's servers ask of a client."""

import hmac
import re
import ssl
from contextlib import closing
from hashlib import sha256
from itertools import count
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from scrapy_stormlike.errors import ConfigError, Unavailable
from scrapy_stormlike.sinks.indexers import open_indexer
from scrapy_stormlike.sinks.indexers.base import Entry, Ref
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient
from scrapy_stormlike.stores.clients.endpoint import tls_context
from tests.contract.stores import row
from tests.stores.clients.test_search_servers import answers
from tests.support.gateway import Gateway
from tests.support.servers import marks

pytestmark = marks("opensearch")


@pytest.fixture
def url(server):
    return server("opensearch").url()


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("answer", ["drop", (504, "Gateway time-out")])
def test_a_scroll_whose_answer_is_lost_gives_every_hit_once_or_fails(url, nodes, answer):
    with closing(ElasticsearchClient(url, {})) as client:
        documents = [({"index": {"_id": str(n)}}, {}) for n in range(35)]
        client.bulk(client.name, documents, {"refresh": "true"})
    pages, is_lost = count(), lambda page: page == 1

    def fault(request):
        if (request.command, request.path) == ("POST", "/_search/scroll") and is_lost(next(pages)):
            request.forward()
            return answer
        return None

    with Gateway(url) as one, Gateway(url) as two:
        one.fault = two.fault = fault
        both = one.url(f"127.0.0.1:{two.server_port}," if nodes == 2 else "")
        with closing(ElasticsearchClient(both, {})) as client:
            ids = [int(hit["_id"]) for hit in client.scroll(client.name, {"size": 10})]
            assert sorted(ids) == list(range(35))
            is_lost = lambda page: page % 2  # noqa: E731
            with pytest.raises(Unavailable, match="could not be read to its end"):
                list(client.scroll(client.name, {"size": 10}))


@pytest.mark.parametrize("block", ["write", "read_only", "read_only_allow_delete"])
def test_a_blocked_status_index_is_waited_out(server, url, block):
    def set_block(value):
        path = f"{url.rpartition('/')[2]}_status/_settings"
        server("opensearch").http("PUT", path, {f"index.blocks.{block}": value})

    with open_store(url, "c", {}) as store:
        store.add([first := row(1)])
        set_block(True)
        try:
            writes = [lambda: store.add([row(2)]), lambda: store.delete([first.key])]
            # Under the last block, the server itself retries a deletion by query for a minute.
            for write in writes if "delete" in block else [*writes, store.reset]:
                with pytest.raises(Unavailable):
                    write()
        finally:
            set_block(None)
        store.add([row(2)])
        assert len(store.get([first.key, row(2).key])) == 2


def test_serverless_is_asked_for_no_shards(url, caplog):
    reason = "Settings [index.number_of_shards] are not available when running in serverless mode"
    refusal = 400, {"error": {"type": "illegal_argument_exception", "reason": reason}}
    with Gateway(url) as gateway:
        gateway.fault = lambda r: re.search(b"number_of|refresh_interval", r.body) and refusal
        with open_store(gateway.url() + "?shards=2", "c", {}) as store:
            store.add([row(1)])
            assert store.get([row(1).key])
    assert "chooses shards and replicas itself" in caplog.text


def test_an_authority_is_trusted_by_its_fingerprint(url, tmp_path):
    with Gateway(url).secure(tmp_path) as gateway:
        digest = sha256(ssl.PEM_cert_to_DER_cert((tmp_path / "ca.pem").read_text())).digest()
        for spelling in (digest.hex(), f"sha256 Fingerprint={digest.hex(':').upper()}"):
            assert answers(gateway.url(), ELASTICSEARCH_CA_FINGERPRINT=spelling)
        with pytest.raises(ConfigError, match=r"not trusted.*CA_FINGERPRINT"):
            answers(gateway.url(), ELASTICSEARCH_CA_FINGERPRINT="0" * 64)
        with pytest.raises(ConfigError, match="64 hex digits"):
            answers(gateway.url(), ELASTICSEARCH_CA_FINGERPRINT="abc")


def test_a_named_authority_is_not_held_to_python_3_13s_strict_rules(url, tmp_path, monkeypatch):
    (strict := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)
    (tmp_path / "ca.pem").touch()
    assert tls_context({}).verify_flags & ssl.VERIFY_X509_STRICT
    context = tls_context({"STORMLIKE_SERVER_CA_FILE": tmp_path / "ca.pem"})
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.verify_mode == ssl.CERT_REQUIRED


def check_signature(request):
    """As Amazon does, from the bytes received, and without botocore."""
    given = dict(re.findall(r"(\w+)=([^,]+)", request.headers["authorization"]))
    scope = [request.headers["x-amz-date"][:8], "eu-west-1", "es", "aws4_request"]
    target, names = urlsplit(request.path), given["SignedHeaders"].split(";")
    pairs = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in parse_qsl(target.query))
    canonical = [
        request.command,
        quote(target.path),
        "&".join(f"{name}={value}" for name, value in pairs),
        "".join(f"{name}:{request.headers[name]}\n" for name in names),
        given["SignedHeaders"],
        sha256(request.sent).hexdigest(),
    ]
    digest = sha256("\n".join(canonical).encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], "/".join(scope), digest])
    key = b"AWS4secret"
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    if given["Signature"] == key.hex() and {"host", "x-amz-security-token"} <= set(names):
        return None
    return 403, {"message": f"No match. The Canonical String should have been {canonical[3]}"}


@pytest.mark.parametrize("compress", [False, True])
def test_requests_are_signed_for_amazon(url, compress, tmp_path, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    for name, value in {
        "ACCESS_KEY_ID": "id",
        "SECRET_ACCESS_KEY": "secret",
        "SESSION_TOKEN": "t0ken",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "none"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    settings = {
        "STORMLIKE_ELASTICSEARCH_AWS_REGION": "eu-west-1",
        "STORMLIKE_ELASTICSEARCH_COMPRESS": compress,
    }
    with Gateway(url) as gateway:
        gateway.fault = check_signature
        with open_indexer(gateway.url(), settings) as index:
            index.prepare()
            assert index.write([Entry(Ref("", "a"), {"title": "Grüße"}, "m")]) == {}
            index.publish()
            assert list(index.scan()) == [{"title": "Grüße"}]
        assert not any(map(check_signature, gateway.requests))
        assert any(r.sent != r.body for r in gateway.requests) == compress
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(ConfigError, match=r"denied access.*No match") as caught:
            open_store(gateway.url(), "c", settings)
    assert "t0ken" not in str(caught.value) + caplog.text
