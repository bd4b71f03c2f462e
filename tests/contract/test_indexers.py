"""What every index must do. Creating one is slow, so most tests share one and empty it."""

import sqlite3

import pytest

from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable
from scrapy_stormlike.sinks.indexers import base, open_indexer
from scrapy_stormlike.sinks.indexers.base import Entry, Ref
from scrapy_stormlike.sinks.indexers.claims import Claim, apply
from scrapy_stormlike.sinks.indexers.mapping import plain
from scrapy_stormlike.utils.urls import url_key
from tests.support.daemon import free_port
from tests.support.servers import params

BACKENDS = ["sqlite", *params("postgresql", "mariadb", "mysql", "opensearch", "solr", "solrcloud")]


@pytest.fixture(scope="module", params=BACKENDS)
def new_url(request, server, tmp_path_factory):
    if request.param == "sqlite":
        return lambda: f"sqlite:///{tmp_path_factory.mktemp('index')}/index.db"
    return lambda: server(request.param).url()


@pytest.fixture(scope="module")
def url(new_url):
    return new_url()


@pytest.fixture
def index(url):
    with open_indexer(url, {}) as indexer:
        indexer.prepare()
        written, write = set(), indexer.write
        indexer.write = lambda entries: (written.update(e.ref for e in entries), write(entries))[1]
        yield indexer
        indexer.delete(indexer.marks(written).keys())
        indexer.publish()


def entry(name, /, suffix="", mark="m", **fields):
    address = f"http://site.test/{name}"
    return Entry(Ref(suffix, address), {"url": address, **fields}, mark)


def put(index, *entries):
    assert index.write(entries) == {}
    index.publish()


def stored(index):
    index.publish()
    return sorted(index.scan(), key=lambda fields: fields["url"])


def found(index, words, limit=10):
    return [hit.url.rpartition("/")[2] for hit in index.search(words, limit)]


def test_the_end_of_a_long_text_is_searched(index):
    text = "first " + "ebb and flow " * 30_000 + "Finis"
    put(index, entry("long", content=text), entry("short", content="first"))
    assert found(index, "finis") == found(index, "first finis") == ["long"]
    assert sorted(found(index, "first")) == ["long", "short"]
    assert found(index, "inis") == []


def test_a_missing_index_is_not_an_empty_one(new_url):
    with open_indexer(new_url(), {}) as indexer:
        assert not indexer.exists()
        for read in (indexer.scan, lambda: indexer.search("word")):
            with pytest.raises(StorageError, match="There is no index"):
                read()
        assert not indexer.exists()


def test_a_newer_format_is_refused(index, url, monkeypatch):
    monkeypatch.setattr(base, "FORMAT", 0)
    with open_indexer(url, {}) as older:
        for use in (older.prepare, older.scan):
            with pytest.raises(StorageError, match="has format 1"):
                use()


def test_fields_come_back_as_they_were_written(index):
    fields = {
        "title": "Grüße 🦊 ${x} '; DROP TABLE x; --",
        "content": 'line one\nline "two" \\ %s ?',
        "id": "sku-1",
        "score": 4,
        "price": 9.5,
        "sold": False,
        "nothing": None,
        "empty": "",
        "tags": ["a", "b"],
        "one": ["a"],
        "shop.name": "Corner",
        "when": "2031-03-04",
        "maker": {"name": "Acme", "set": "x"},
        "broken": plain("a\0b\ud800"),
    }
    entries = [entry("a", **fields), entry("b", when="tomorrow"), entry("c,d e" + "x" * 40_000)]
    put(index, *entries)
    assert stored(index) == [e.fields for e in entries]
    assert len(index.marks([e.ref for e in entries])) == 3


def test_writes_are_seen_at_once_and_replace_whole_documents(index):
    old, new, other = (
        entry("a", title="old", extra="x"),
        entry("a", mark="n", title="new"),
        entry("A"),
    )
    index.write([old])
    assert index.marks([old.ref]) == {old.ref: "m"}
    assert index.marks([other.ref]) == {}
    index.write([new, other])
    assert index.marks([old.ref, other.ref]) == {old.ref: "n", other.ref: "m"}
    assert stored(index) == [other.fields, new.fields]
    assert (found(index, "old"), found(index, "new")) == ([], ["a"])


def test_marks_and_deletions_touch_nothing_else(index):
    kept, gone, absent = (
        entry("kept", content="fox", n=[1]),
        entry("gone", content="fox"),
        entry("x"),
    )
    put(index, kept, gone)
    index.set_marks({absent.ref: "ghost", kept.ref: "hidden mark"})
    index.delete([gone.ref, Ref("", "never")])
    assert index.marks([kept.ref, gone.ref, absent.ref]) == {kept.ref: "hidden mark"}
    assert stored(index) == [kept.fields]
    assert (found(index, "fox"), found(index, "hidden")) == (["kept"], [])


def test_a_scan_goes_past_one_page(index):
    entries = [entry(f"{n:04}") for n in range(450)]
    put(index, *entries)
    assert stored(index) == [e.fields for e in entries]
    assert len(index.marks([e.ref for e in entries])) == 450


def test_search_needs_every_word_and_prefers_titles(index):
    filler = "plain words here " * 30
    put(
        index,
        entry("body", title="Notes", content=f"{filler} an otter swims, an otter dives {filler}"),
        entry("title", title="The otter", content=f"{filler} otter {filler}"),
        entry("item", name="Otter plush", maker={"city": "Ghent"}),
        entry("code", content="Call os.path.join, as who would go to C for it"),
        entry("japan", content="東京は日本の首都です Привет"),
        *(entry(f"other{n}", title="Other", content=filler) for n in range(8)),
    )
    assert found(index, "OTTER")[0] == "title"
    assert sorted(found(index, "otter")) == ["body", "item", "title"]
    assert found(index, "otter", limit=1) == ["title"]
    assert found(index, "dives otter") == ["body"]
    assert found(index, "plush ghent") == ["item"]
    assert found(index, "otter unicorn") == []
    assert found(index, "os.path.join") == found(index, "who go c") == ["code"]
    assert found(index, "日本") == found(index, "首都 Привет") == ["japan"]
    [hit] = index.search("swims")
    assert hit.title == "Notes"
    assert "an otter swims" in hit.snippet
    assert len(hit.snippet) < 210


def test_words_are_never_syntax(index):
    put(
        index,
        entry("a", title="cats", content="cats and dogs near the title"),
        entry("b", content="x"),
    )
    for words in [
        '"cats',
        "-cats",
        "+cats*",
        "(cats",
        "cats AND",
        "NEAR( cats",
        "cats\\",
        "cats'\0",
    ]:
        assert found(index, words) == ["a"], words
    for words in ["*:*", "*", "%", "_", "ca*t?", "cats OR mice", "{!lucene}*", "url:*", "${a}", ""]:
        assert found(index, words) == [], words
    with pytest.raises(ConfigError, match="at most 32 words"):
        index.search(" ".join(map(str, range(33))))


def test_suffixes_keep_documents_apart_and_are_read_together(index):
    main, german = entry("a", content="haus main"), entry("a", "de", content="haus deutsch")
    assert index.marks([german.ref]) == {}
    put(index, main, german)
    assert found(index, "haus") == ["a", "a"]
    index.delete([main.ref])
    assert index.marks([main.ref, german.ref]) == {german.ref: "m"}
    assert stored(index) == [german.fields]


def test_a_refused_document_holds_up_no_other(index):
    bad = entry("bad", title="poison")
    if hasattr(index, "db"):
        if index.db.dialect == "sqlite":
            connect = index.db._open

            def connect_with_limit():
                (connection := connect()).setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100_000)
                return connection

            index.db._open = connect_with_limit
            index.db.close()
            bad.fields["content"] = "x" * 200_000
        else:
            rule = "ADD CONSTRAINT no_poison CHECK (title <> 'poison')"
            index.db.execute(f"ALTER TABLE {index.table} {rule}")
    elif index.location.startswith("solr"):
        bad = bad._replace(mark={"explode": 1})
    else:
        bad.fields["title"] = {"not": "text"}
    good = [entry(name, title="fine") for name in "abcd"]
    refusals = index.write([*good[:2], bad, *good[2:]])
    assert list(refusals) == [bad.ref]
    assert refusals[bad.ref]
    assert stored(index) == [e.fields for e in good]


def test_a_shared_document_goes_with_its_last_page(index):
    ref = Ref("", "http://site.test/a")
    own, copy = url_key(ref.key), url_key("http://site.test/a?print")

    def say(page, text=None):
        fields = text and {"url": ref.key, "content": text}
        return +apply(index, [Claim(ref, page, fields, text or "")])

    assert say(own, "original") == {"indexed": 1}
    assert say(copy, "printed") == say(own, "original") == {"unchanged": 1}
    assert say(own) == {}
    assert [fields["content"] for fields in stored(index)] == ["original"]
    assert say(copy) == {"deleted": 1}
    assert stored(index) == []


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://user:secret@127.0.0.1:{}/db",
        "mysql://user:secret@127.0.0.1:{}/db",
        "opensearch+http://user:secret@127.0.0.1:{}/docs",
        "solr+http://user:secret@127.0.0.1:{}/solr/docs",
    ],
)
def test_a_server_that_is_down_is_unavailable(template):
    with open_indexer(template.format(free_port()), {}) as indexer:
        page = entry("a")
        for use in (
            indexer.prepare,
            lambda: indexer.marks([page.ref]),
            lambda: indexer.write([page]),
        ):
            with pytest.raises(Unavailable) as raised:
                use()
            assert "secret" not in str(raised.value)


def test_more_documents_are_looked_up_and_deleted_than_fit_in_one_request(index):
    first, last = entry("first"), entry("last")
    put(index, first, last)
    refs = [first.ref, *(Ref("", f"missing{n}") for n in range(base.REFS_AT_ONCE + 1)), last.ref]
    assert index.marks(refs).keys() == {first.ref, last.ref}
    index.delete(refs)
    assert stored(index) == []
