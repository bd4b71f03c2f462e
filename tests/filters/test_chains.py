import copy
import json

import pytest

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.urlfilters import (
    RegexFilter,
    Rejection,
    URLFilter,
    load_chain,
    sets_own_scope,
)

APACHE = "org.apache.stormcrawler.filtering."
PEBBLE = "com.digitalpebble.stormcrawler.filtering."


class NoWord(URLFilter):
    def __init__(self, word="cart"):
        self.word = word

    def filter(self, url, source_url, source_metadata):
        return self.reject(self.word) if self.word in url else url


def no_cart(url):
    return "cart" not in url


def load(filters):
    return load_chain({"STORMLIKE_URL_FILTERS": filters}, ready_made=True)


@pytest.mark.parametrize(
    ("filters", "name"),
    [
        ([NoWord], "NoWord"),
        ([NoWord("ca")], "NoWord"),
        ([f"{__name__}.NoWord"], "NoWord"),
        ([no_cart], "no_cart"),
        ([f"{__name__}.no_cart"], "no_cart"),
        ([lambda url, source_url, source_metadata: None if "cart" in url else url], "lambda"),
        ([{"class": NoWord, "name": "mine", "params": {"word": "art"}}], "mine"),
        (json.dumps([{"class": f"{__name__}.NoWord"}]), "NoWord"),
        ([RegexFilter(["-cart", "+."])], "RegexFilter"),
    ],
)
def test_every_form_of_entry(filters, name):
    chain = load(filters)
    assert chain.apply("http://a.test/cart", None, {}).filter == name
    assert chain.apply("http://a.test/x.png", None, {}) == "http://a.test/x.png"
    assert not sets_own_scope({"STORMLIKE_URL_FILTERS": filters})
    assert len(copy.deepcopy(filters)) == len(filters)


@pytest.mark.parametrize("root", [APACHE, PEBBLE])
@pytest.mark.parametrize("prefix", [APACHE, PEBBLE])
def test_both_prefixes_in_any_mix(tmp_path, root, prefix):
    entries = [
        {"name": "no class"},
        {"class": f"{prefix}basic.BasicURLFilter", "params": {"maxLength": "20", "unknown": 1}},
    ]
    file = tmp_path / "urlfilters.json"
    file.write_text(json.dumps({f"{root}URLFilters": entries}), encoding="utf-8-sig")
    assert load(file).apply("http://a.test/1234567", None, {}) == Rejection(
        "BasicURLFilter", "too long"
    )
    assert sets_own_scope({"STORMLIKE_URL_FILTERS": file})


@pytest.mark.parametrize("filters", [[], "", "[]"])
def test_the_default_chain_can_be_turned_off(filters):
    assert not load(filters)


async def later(url):
    return url


class Later(URLFilter):
    async def filter(self, url, source_url, source_metadata):
        return url


class OpensLater(NoWord):
    async def open(self, context):
        pass


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ("nowhere.json", "STORMLIKE_URL_FILTERS: The file nowhere.json does not exist"),
        (5, "STORMLIKE_URL_FILTERS = 5 is not valid"),
        ([no_cart, "no.such.Filter"], "entry 2: no.such.Filter cannot be imported"),
        ([dict], "neither a URLFilter nor a plain function"),
        ([later], "neither a URLFilter nor a plain function"),
        ([Later], "cannot be async"),
        ([OpensLater], "its open method cannot be async"),
        ([lambda a, b: a], r"must take \(url\)"),
        ([{"class": NoWord, "params": {"wrd": 1}}], "NoWord cannot be set up.*wrd"),
        ([{"class": NoWord, "word": 1}], 'Move word into "params"'),
        ([APACHE + "basic.BasicUrlFilter"], "Did you mean filtering.basic.BasicURLFilter"),
        ([{"class": APACHE + "depth.MaxDepthFilter", "params": {"maxDepth": "x"}}], "whole number"),
        ([RegexFilter("rules.txt")], "Name a file with file="),
        ([RegexFilter([5])], "rule 1: 5 is no rule"),
        (["scrapy_stormlike.parsefilters.DomainFilter"], "neither a URLFilter"),
        (
            [{"class": "scrapy_stormlike.urlfilters.DepthFilter", "params": {"max_depth": "2"}}],
            "max_depth = '2' is not valid. Use a whole number",
        ),
    ],
)
def test_a_wrong_list_stops_start_up(filters, message):
    with pytest.raises(ConfigError, match=message):
        load(filters)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": [1,]}', "line 2, column 9"),
        ('{"filters": []}', "has no list of filters"),
        ('[\n\n{"class": "com.example.Mine"}]', "line 3: com.example.Mine cannot be imported"),
        pytest.param("[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_a_wrong_file_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "chain.json").write_text(text)
    with pytest.raises(ConfigError, match=rf"chain\.json.*{message}"):
        load(tmp_path / "chain.json")


def test_a_filters_own_attributes_do_not_switch_off_stored_checks():
    class Mirrors(NoWord):
        rewrites = {"mirror.test": "a.test"}

    assert load([no_cart, Mirrors]).check_stored("http://a.test/cart", {}) == Rejection("no_cart")


def test_a_filter_that_raises_rejects_and_is_logged_once(caplog):
    chain = load([lambda url: 1 / 0])
    verdicts = {chain.apply(f"http://u:secret@a.test/{n}", None, {}) for n in range(5)}
    assert verdicts == {Rejection("lambda", "ZeroDivisionError", failed=True)}
    assert len(caplog.records) == 1
    assert "secret" not in caplog.records[0].getMessage()
