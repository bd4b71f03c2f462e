import json
import re
from datetime import date
from decimal import Decimal
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import to_metadata
from scrapy_stormlike.sinks.indexers import open_indexer
from scrapy_stormlike.sinks.indexers.mapping import FieldMapping
from scrapy_stormlike.sinks.indexers.text import snippet, terms

URL = "http://www.example.com/a"
ANY_TEXT = st.text(st.characters(codec=None))


def mapping(**settings):
    return FieldMapping({f"STORMLIKE_{name}": value for name, value in settings.items()})


def page(metadata=None, text=" body ", url=URL, **settings):
    return mapping(**settings).page(url, text, to_metadata(metadata or {}), {})


def test_default_fields():
    draft = page({"parse.title": "T", "parse.keywords": ["a", "b"], "lang": "en", "depth": 1})
    expected = {"url": URL, "content": "body", "title": "T", "keywords": ["a", "b"], "lang": "en"}
    assert draft.fields == expected
    assert draft.ref.id == sha256(URL.encode()).hexdigest()


@pytest.mark.parametrize(
    ("rules", "fields"),
    [
        ("author=writer, absent", {"writer": "Ann"}),
        ({"author": "writer"}, {"writer": "Ann"}),
        (["tags[1] = second", "tags[2]=third"], {"second": "b"}),
        (["tags[0]"], {"tags": "a"}),
        (["shop.*"], {"shop.name": "Corner", "shop.city": "Ghent"}),
        (["author=all", "tags=all"], {"all": ["Ann", "a", "b"]}),
    ],
)
def test_rules(rules, fields):
    metadata = {"author": "Ann", "tags": ["a", "b"], "shop.name": "Corner", "shop.city": "Ghent"}
    assert (
        page(metadata, INDEX_MAPPING=rules, INDEX_URL_FIELD="", INDEX_TEXT_FIELD="").fields
        == fields
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("INDEX_MAPPING", "shop.*=alias"),
        ("INDEX_MAPPING", "shop.*[1]"),
        ("INDEX_MAPPING", "tags[x]=a"),
        ("INDEX_MAPPING", "a="),
        ("INDEX_FILTER", "lang"),
        ("INDEX_SUFFIX", "../{lang}"),
        ("INDEX_SUFFIX", "{lang"),
    ],
)
def test_wrong_settings_are_named(name, value):
    with pytest.raises(ConfigError, match=re.escape(f"STORMLIKE_{name} = {value!r}")):
        mapping(**{name: value})


def test_wrong_indexes_are_named():
    with pytest.raises(ConfigError, match=r"'http://me:\*\*\*@host/docs' is not an index"):
        open_indexer("http://me:secret@host/docs", {})
    with pytest.raises(ConfigError, match=r"'me:\*\*\*@host/docs' is not an index"):
        open_indexer("me:secret@host/docs", {})
    with pytest.raises(ConfigError, match=r"'me:\*\*\*@host"):
        open_indexer("me:secret@host/docs?next=http://a.test", {})
    with pytest.raises(ConfigError, match="INDEX_TABLE"):
        open_indexer("sqlite:///x.db", {"STORMLIKE_INDEX_TABLE": "a; DROP TABLE b"})


def test_filter_and_noindex():
    assert page({"lang": ["de", "en"]}, INDEX_FILTER=" lang = en ").wanted
    assert not page({"lang": "EN"}, INDEX_FILTER="lang=en").wanted
    assert not page({"robots.noIndex": True}).wanted
    assert mapping(INDEX_FILTER="sold=false").item({"sold": False}, URL, {}).wanted


def test_text_that_is_cut_off_still_counts_as_a_change():
    one, other = (page(text=text, INDEX_MAX_TEXT=3) for text in (" äöü1", "äöü2"))
    assert one.fields["content"] == "äöü"
    assert one.digest == other.digest
    assert one.signature != other.signature


def test_empty_fields():
    assert page({"parse.title": " "}, "").fields == {"url": URL, "title": " ", "content": ""}
    assert page({"parse.title": " "}, "", INDEX_EMPTY_FIELDS=False).fields == {"url": URL}


@pytest.mark.parametrize(
    ("url", "canonical", "key"),
    [
        (URL, " /b ", "http://www.example.com/b"),
        (URL, "https://example.com/b", "https://example.com/b"),
        (URL, "http://example.org/b", URL),
        (URL, "javascript:x", URL),
        (URL, "http://[", URL),
        ("http://me.github.io/", "http://you.github.io/", "http://me.github.io/"),
    ],
)
def test_canonical(url, canonical, key):
    draft = page({"canonical": canonical}, url=url)
    assert draft.ref.key == draft.fields["url"] == key
    assert page({"canonical": canonical}, url=url, INDEX_CANONICAL_KEY="").ref.key == url


def test_suffix():
    for lang, suffix in {
        "PT-br": "x-pt-br",
        "a,b": "",
        "a/b": "",
        "*": "",
        "a" * 50: "",
        "": "",
    }.items():
        assert page({"lang": lang}, INDEX_SUFFIX="x-{lang}").ref.suffix == suffix


@given(ANY_TEXT)
def test_any_text_gives_a_safe_suffix_and_storable_fields(text):
    draft = page(
        {"lang": text, text: text, "canonical": text},
        text,
        INDEX_SUFFIX="{lang}",
        INDEX_MAPPING="*",
    )
    assert re.fullmatch("[a-z0-9_-]*", draft.ref.suffix)
    assert "\0" not in "".join([*draft.fields, draft.fields["content"]])
    assert json.dumps(draft.fields, ensure_ascii=False).encode()


def test_items_keep_their_fields_as_json():
    item = {
        "sku": 7,
        "name": "Mug",
        "price": Decimal("9.5"),
        "on": date(2031, 3, 4),
        "sizes": {2, 1},
        "n": float("nan"),
    }
    draft = mapping(INDEX_ID_FIELD="sku", INDEX_MAPPING="name=title,section").item(
        item, URL, {"section": ["home"]}
    )
    assert draft.ref.key == "7"
    converted = {"price": 9.5, "on": "2031-03-04", "sizes": [1, 2], "n": None}
    assert draft.fields == item | converted | {"url": URL, "title": "Mug", "section": "home"}


def test_an_endless_item_is_refused():
    item = {}
    item["self"] = item
    with pytest.raises(ValueError, match="nested"):
        mapping().item(item, URL, {})


def test_ignored_fields_are_written_but_are_no_change():
    one, other = (
        mapping(CHANGE_IGNORE_FIELDS="at").item({"a": 1, "at": at}, URL, {}) for at in (1, 2)
    )
    assert (one.digest, one.signature) == (other.digest, other.signature)
    assert other.fields["at"] == 2


@given(ANY_TEXT, st.text(max_size=30))
def test_snippets_are_short_single_lines(text, words):
    if wanted := terms(words):
        shown = snippet(text * 20, wanted)
        assert len(shown) <= 202
        assert "\n" not in shown
