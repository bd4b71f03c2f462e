"""Mappings, fields and pipelines as users have them."""

import pytest

from scrapy_stormlike.sinks.indexers import open_indexer
from scrapy_stormlike.sinks.indexers.base import Entry, Ref
from scrapy_stormlike.sinks.indexers.claims import Claim, apply
from tests.sinks.indexers.test_search_engines import FIELDS, REF, name_of, read
from tests.support.servers import marks

pytestmark = marks("opensearch")


@pytest.fixture
def engine(server):
    return server("opensearch")


def entries(*documents):
    return [Entry(Ref("", str(n)), {"url": str(n), **d}, "m") for n, d in enumerate(documents)]


def found(index, words):
    index.publish()
    return [hit.url for hit in index.search(words)]


@pytest.mark.parametrize(
    "source", [{"enabled": False}, {"excludes": ["content"]}, {"includes": ["url"]}]
)
def test_a_document_outlives_changes_of_its_mark_without_a_whole_source(engine, source, caplog):
    name = name_of(url := engine.url())
    properties = {
        "url": {"type": "keyword", "store": True},
        "title": {"type": "text", "store": True},
    }
    engine.http("PUT", name, {"mappings": {"_source": source, "properties": properties}})
    with open_indexer(url, {}) as index:
        index.prepare()
        apply(index, [Claim(REF, "one", FIELDS, "d")])
        assert +apply(index, [Claim(REF, "two", FIELDS, "d")]) == {"unchanged": 1}
        assert found(index, "swims") == [REF.key]
    with open_indexer(url, {}) as index:
        index.prepare()
        assert +apply(index, [Claim(REF, "one")]) == {}
        assert found(index, "swims") == [REF.key]
        assert read(index) == [{"url": REF.key, "title": "Otter"}]
        assert "keeps fields out of _source" in caplog.text
        engine.http("DELETE", f"{name}/_doc/{REF.id}")
        assert +apply(index, [Claim(REF, "two", FIELDS, "d")]) == {"indexed": 1}
        assert +apply(index, [Claim(REF, "two")]) == {"deleted": 1}
        assert found(index, "swims") == []


def test_fields_of_any_name_come_back_and_are_searched(engine):
    name = name_of(url := engine.url())
    written = entries(
        {"_id": "walrus", "_index": 1, "_source": {"a": 1}, "_routing": "r", "_version": 3},
        {"_type": "Product", "_field_names": "x", "_ignored": 1, "_doc_count": "n"},
        {"parse": "plain", "parse.title": "narwhal"},
        {"shop.name": "Corner"},
        {"shop": "beluga"},
        {"a..b": 1, ".c": 2, "d.": 3, "": 4, " ": 5, ".": 6},
        {"sizes": [{"1": "s", "1.5": "m"}], "deep": {"": 1}},
        {"stormlike_mark": "theirs", "stormlike_json": "{"},
    )
    with open_indexer(url, {}) as index:
        index.prepare()
        assert index.write(written) == {}
        assert sorted(read(index), key=lambda f: f["url"]) == [e.fields for e in written]
        assert set(index.marks([e.ref for e in written]).values()) == {"m"}
        assert [found(index, w) for w in ("walrus", "narwhal", "beluga")] == [["0"], ["2"], ["4"]]
    assert engine.http("GET", f"{name}/_count", q="shop.name:corner")["count"] == 1


def test_many_words_are_found_among_many_fields(engine):
    wide = {f"field{n}": f"word{n}" for n in range(450)}
    words = " ".join(f"word{n}" for n in range(0, 450, 50))
    with open_indexer(engine.url(), {}) as index:
        index.prepare()
        documents = [wide, wide | {"field400": "other"}, wide | {"title": "word50"}]
        assert index.write(entries(*documents)) == {}
        assert found(index, words) == ["2", "0"]
        assert found(index, f"{words} unicorn") == []


@pytest.mark.parametrize("by_default", [False, True])
def test_a_processors_server_error_costs_only_its_document(engine, by_default):
    name = name_of(url := engine.url())
    failing = [
        {"pipeline": {"if": "ctx.title == 'Astray'", "name": "absent"}},
        {"script": {"if": "ctx.title == 'Null'", "source": "ctx.absent.length()"}},
    ]
    engine.http("PUT", f"_ingest/pipeline/{name}", {"processors": failing})
    if by_default:
        engine.http("PUT", name, {"settings": {"default_pipeline": name}})
    written = entries({"title": "Astray"}, {"title": "Fine"}, {"title": "Null"})
    with open_indexer(url, {} if by_default else {"STORMLIKE_INDEX_PIPELINE": name}) as index:
        index.prepare()
        assert list(index.write(written)) == [written[0].ref, written[2].ref]
        assert read(index) == [written[1].fields]
    engine.http("DELETE", name)
    engine.http("DELETE", f"_ingest/pipeline/{name}")
