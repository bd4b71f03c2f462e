"""What only Elasticsearch, OpenSearch and Solr do."""

import io
import zipfile
from contextlib import closing

import pytest

from scrapy_stormlike.errors import ConfigError, Unavailable
from scrapy_stormlike.sinks.indexers import open_indexer, partitioned
from scrapy_stormlike.sinks.indexers.base import Entry, Ref
from scrapy_stormlike.sinks.indexers.claims import Claim, apply
from scrapy_stormlike.stores.clients.solr import CONFIGSETS, SolrClient
from tests.support.servers import marks, params

REF = Ref("", "http://site.test/a")
FIELDS = {"url": REF.key, "title": "Otter", "content": "swims"}


def name_of(url):
    return url.rpartition("/")[2].partition("?")[0]


def read(index):
    index.publish()
    return list(index.scan())


@pytest.mark.parametrize("name", params("opensearch", "solr"))
def test_a_missing_pipeline_stops_the_start(server, name):
    with (
        open_indexer(server(name).url(), {"STORMLIKE_INDEX_PIPELINE": "no/such"}) as index,
        pytest.raises(ConfigError, match="STORMLIKE_INDEX_PIPELINE = 'no/such'"),
    ):
        index.prepare()


@pytest.mark.parametrize("name", params("opensearch", "solr"))
def test_an_index_that_is_dropped_meanwhile_is_made_anew(server, name):
    url = server(name).url()
    with open_indexer(url, {}) as index:
        index.prepare()
        apply(index, [Claim(REF, "page", FIELDS, "digest")])
        server(name).drop(name_of(url))
        apply(index, [Claim(REF, "page", FIELDS, "digest")])
        assert read(index) == [FIELDS]
        if name == "opensearch":
            about = server(name).http("GET", f"{name_of(url)}/_mapping")[name_of(url)]
            assert about["mappings"]["properties"]["url"]["type"] == "keyword"


class TestOpenSearch:
    pytestmark = marks("opensearch")

    @pytest.fixture
    def engine(self, server):
        return server("opensearch")

    def test_the_ingest_pipeline_runs_and_may_refuse(self, engine):
        name = name_of(url := engine.url())
        processors = [
            {"fail": {"if": "ctx.title == 'Bad'", "message": "no thanks"}},
            {"append": {"field": "seen", "value": "once"}},
        ]
        engine.http("PUT", f"_ingest/pipeline/{name}", {"processors": processors})
        bad = Entry(Ref("", "bad"), {"title": "Bad"}, "m")
        with open_indexer(url, {"STORMLIKE_INDEX_PIPELINE": name}) as index:
            index.prepare()
            assert "no thanks" in index.write([bad, Entry(REF, FIELDS, "m")])[bad.ref]
            index.set_marks({REF: "n"})
            assert read(index) == [FIELDS | {"seen": ["once"]}]
        engine.http("DELETE", f"_ingest/pipeline/{name}")

    @pytest.mark.parametrize("block", ["write", "read_only_allow_delete"])
    def test_a_write_block_is_waited_out(self, engine, block):
        name = name_of(url := engine.url())
        with open_indexer(url, {}) as index:
            index.prepare()
            engine.http("PUT", f"{name}/_settings", {f"index.blocks.{block}": True})
            with pytest.raises(Unavailable):
                index.write([Entry(REF, FIELDS, "m")])
            engine.http("PUT", f"{name}/_settings", {f"index.blocks.{block}": None})
            assert index.write([Entry(REF, FIELDS, "m")]) == {}

    def test_a_strict_index_behind_an_alias_is_adopted(self, engine):
        name = name_of(url := engine.url())
        properties = {field: {"type": "text"} for field in FIELDS}
        mappings = {"dynamic": "strict", "_meta": {"owner": "me"}, "properties": properties}
        engine.http("PUT", f"{name}_v1", {"aliases": {name: {}}, "mappings": mappings})
        with open_indexer(url, {}) as index:
            index.prepare()
            assert +apply(index, [Claim(REF, "page", FIELDS, "digest")]) == {"indexed": 1}
            assert read(index) == [FIELDS]
        assert engine.http("GET", f"{name}/_doc/{REF.id}")["found"]
        about = engine.http("GET", f"{name}/_mapping")[f"{name}_v1"]
        assert about["mappings"]["_meta"]["owner"] == "me"

    def test_suffixes_reach_neither_other_indices_nor_any_number(self, engine, monkeypatch):
        monkeypatch.setattr(partitioned, "MAX_INDICES", 2)
        name = name_of(url := engine.url())
        engine.http("PUT", f"{name}-backup/_doc/{REF.id}", {"url": "theirs"}, refresh="true")
        claims = [
            Claim(REF._replace(suffix=s), "page", FIELDS, "d") for s in ("backup", "de", "fr")
        ]
        with open_indexer(url, {}) as index:
            index.prepare()
            for each in claims:
                apply(index, [each])
            assert "not a part" in claims[0].refusal
            assert claims[1].refusal is None
            assert "more than 2" in claims[2].refusal
            assert read(index) == [FIELDS]
            apply(index, [Claim(claims[0].ref, "page")])
        assert engine.http("GET", f"{name}-backup/_doc/{REF.id}")["_source"] == {"url": "theirs"}


@pytest.mark.parametrize("name", params("solrcloud"))
def test_a_users_own_solr_collection_is_adopted(server, name):
    core = name_of(url := server(name).url())
    server(name).http("GET", "admin/collections", action="CREATE", name=core, numShards=1)
    with open_indexer(url, {}) as index:
        index.prepare()
        assert +apply(index, [Claim(REF, "page", FIELDS, "digest")]) == {"indexed": 1}
        assert read(index) == [FIELDS]
        assert [hit.url for hit in index.search("otter swims")] == [REF.key]


@pytest.mark.parametrize("name", params("solrcloud"))
def test_a_users_configset_of_the_same_name_is_left_alone(server, name):
    core, http = name_of(url := server(name).url()), server(name).http
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for file in (CONFIGSETS / "stormlike_metrics/conf").iterdir():
            archive.write(file, file.name)
    with closing(SolrClient(url, {})) as client:
        client.request("admin/configs", {"action": "UPLOAD", "name": core}, buffer.getvalue())
    with open_indexer(url, {}) as index:
        index.prepare()
        assert index.write([Entry(REF, FIELDS, "m")]) == {}
    theirs = {"name": f"{core}_theirs", "numShards": 1, "collection.configName": core}
    http("GET", "admin/collections", action="CREATE", **theirs)
    assert http("GET", f"{core}_theirs/schema/name")["name"] == "stormlike_metrics"
