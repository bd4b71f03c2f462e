"""Flux files, and the news crawler's keys and filters."""

# ruff: noqa: F811

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike import parsefilters, urlfilters
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.parsing import Parser
from scrapy_stormlike.stormcrawler.translation import translate
from tests.stormcrawler.test_conf import effective, read, reasons  # noqa: F401
from tests.support.data import data_folder


def part(class_, *arguments, **calls):
    methods = [{"name": name, "args": args} for name, args in calls.items()]
    named = {"id": class_.lower(), "className": f"org.example.{class_}"}
    return named | {"constructorArgs": list(arguments), "configMethods": methods}


def news(*names):
    files = [str(data_folder("news-crawl") / "conf" / name) for name in names]
    return translate(files, {}, lambda name: False, ready_made=True)


def test_the_news_crawlers_flux_file():
    result = news("crawler.flux")
    settings = effective(result)
    expected = {
        "WARC_DIR": "/data/warc",
        "WARC_PREFIX": "CC-NEWS",
        "WARC_MAX_SIZE": 1023 * 2**20,
        "WARC_MAX_AGE": 86400,
        "ALLOW_PRIVATE": False,
        "ADAPTIVE": True,
        "SITEMAP_NEWS_ONLY": True,
        "SITEMAP_RETIRE_AFTER": 180 * 86400,
        "FOLLOW_LINKS": False,
        "INDEX_URL": None,
        "STATUS_URL": "opensearch+http://opensearch-news-crawl:9200/stormlike",
    }
    assert {name: settings[name] for name in expected} == expected
    assert settings["WARC_INFO"].keys() == {"description", "http-header-from", "operator"}
    assert not [why for why in result.notices if "Not a key" in why or "cannot run" in why]
    chain = urlfilters.load_chain(result.settings, ready_made=True)
    assert chain.filters[-1].filter("http://localhost/a", None, {}).rule.endswith("DenyPath .*")


def test_the_bootstrap_files_follow_only_a_pages_feeds():
    settings = news("crawler-conf.yaml", "bootstrap-conf.yaml").settings
    assert settings["STORMLIKE_WARC_MAX_AGE"] == 3600
    body = b'<html><link rel="alternate" type="application/rss+xml" href="/rss"><a href="/a">a</a>'
    page = Parser(settings).parse("http://a.test/", body)
    parsefilters.load_chain(settings, ready_made=True).apply(page)
    links = [(link.url, link.metadata) for link in page.new_outlinks()]
    assert links == [("http://a.test/rss", {"isFeed": ["true"]})]


def test_includes_override_only_where_they_say_so(read, tmp_path):
    (tmp_path / "weak.yaml").write_text("config: {max.fetch.errors: 7, fetcher.threads.number: 7}")
    (tmp_path / "strong.yaml").write_text("config: {fetcher.server.delay: 8}")
    includes = [{"file": "strong.yaml", "override": True}, {"file": "/weak.yaml", "resource": True}]
    flux = {"includes": includes, "config": {"max.fetch.errors": 2, "fetcher.server.delay": 2}}
    settings = effective(read(flux))
    names = "MAX_FETCH_ERRORS", "CONCURRENT_REQUESTS", "DOWNLOAD_DELAY"
    assert [settings[name] for name in names] == [2, 7, 8]
    with pytest.raises(ConfigError, match=r"line 1: includes: The file lost\.yaml"):
        read({"includes": [{"file": "lost.yaml"}]})


def test_what_a_topology_has_and_lacks(read):
    spouts = [part("MemorySpout", ["http://a.test/"]), part("FileSpout", "/none", "s.txt", True)]
    result = read({"spouts": spouts, "bolts": [part("FetcherBolt"), part("MyBolt")]})
    assert result.settings["STORMLIKE_SEEDS"] == ["http://a.test/"]
    assert "STORMLIKE_FOLLOW_LINKS" not in result.settings
    assert reasons(result).keys() == {"FileSpout(filespout)", "MyBolt(mybolt)"}
    bolts = [part("FetcherBolt"), part("JSoupParserBolt")]
    assert "STORMLIKE_FOLLOW_LINKS" not in read({"bolts": bolts}).settings
    assert read({"bolts": bolts[:1]}).settings["STORMLIKE_FOLLOW_LINKS"] is False


def test_of_two_warc_folders_the_one_that_exists_is_taken(read, tmp_path):
    flux = {
        "config": {"warc.dir": str(tmp_path / "none")},
        "components": [part("Names", withPath=[str(tmp_path)])],
        "bolts": [part("WARCHdfsBolt", withFileNameFormat=[{"ref": "names"}])],
    }
    result = read(flux)
    assert result.settings["STORMLIKE_WARC_DIR"] == str(tmp_path)
    assert "differ" in reasons(result)["warc.dir"]


def test_excluded_public_addresses_are_blocked(read):
    result = read({"http.filter.ipaddress.exclude": "loopback,10.0.0.0/8,8.8.0.0/16"})
    assert result.settings["STORMLIKE_BLOCKED_ADDRESSES"] == ["8.8.0.0/16"]
    assert result.settings["STORMLIKE_ALLOW_PRIVATE"] is False


def test_the_text_form_of_fast_rules(tmp_path):
    file = tmp_path / "rules.txt"
    rules = "Domain a.test\n DenyPath ^/x # why\nDomain .\n DenyPathQuery id=\nDomain a.test\n"
    file.write_text(rules + " DenyPath ^/y")
    entry = {"class": "org.commoncrawl.stormcrawler.filter.FastURLFilter", "params": {"file": file}}
    chain = urlfilters.load_chain({"STORMLIKE_PRE_FILTERS": [entry]}, ready_made=False)
    urls = [f"http://{rest}" for rest in ("w.a.test/x", "a.test/y", "b.test/?id=1", "b.test/x")]
    assert [url for url in urls if chain.check_stored(url, {}) is None] == urls[-1:]
    file.write_text(rules + "Deny it")
    with pytest.raises(ConfigError, match=r"rules\.txt, line 6"):
        urlfilters.load_chain({"STORMLIKE_PRE_FILTERS": [entry]}, ready_made=False)


WORDS = st.sampled_from(["", "MB", "7", "-1", "nan", "a\0b", "${x}", "x"])
VALUES = st.recursive(
    WORDS | st.none() | st.just({"ref": "x"}),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.just("new"), inner),
    max_leaves=5,
)
METHODS = "withFileNameFormat withRotationPolicy withHeader withPath put setTimeRotationInterval"


@given(
    st.sampled_from(["WARCHdfsBolt", "FileSpout", "MemorySpout", "PreFilterBolt"]),
    st.lists(VALUES, max_size=3),
    st.dictionaries(st.sampled_from(METHODS.split()), st.lists(VALUES, max_size=2) | VALUES),
)
def test_any_arguments_give_settings_or_a_clear_error(read, class_, arguments, calls):
    flux = {"components": [part("X", *arguments, **calls)]}
    flux["bolts"] = [part(class_, *arguments, **calls)]
    try:
        result = read(yaml.safe_dump(json.loads(json.dumps(flux))))
    except ConfigError as error:
        assert "conf0.yaml, line " in str(error)
    else:
        assert effective(result)
