import json
from contextlib import closing

import pytest

from scrapy_stormlike.errors import ConfigError, StormlikeError
from scrapy_stormlike.filters import sources as rulesources
from scrapy_stormlike.settings import resources
from scrapy_stormlike.urlfilters import RegexFilter, RegexNormalizer
from scrapy_stormlike.urlfilters.shared import current_url_filters
from tests.support.web import Reply, redirect


def rejected(chain):
    return [path for path in "abc" if chain.check_stored(f"http://x.test/{path}", {})]


def load(each, **settings):
    return current_url_filters({"STORMLIKE_URL_FILTERS": [each], **settings}, ready_made=True)


def test_bad_new_rules_keep_the_old_ones(tmp_path):
    path = tmp_path / "rules.txt"
    path.write_text("-/a\n+.")
    chain = load(RegexFilter(file=path))
    (file,) = chain.rule_files
    assert not rulesources.reload(file, {})
    wrong = {
        "-/b\n-(\n+.": "line 2",
        " \n": "is empty",
        "-/b\n": "every URL",
        None: "cannot be read",
    }
    for text, message in wrong.items():
        path.unlink() if text is None else path.write_text(text)
        with pytest.raises(ConfigError, match=message):
            rulesources.reload(file, {})
        assert (rejected(chain), chain.generation) == (["a"], 0)
    path.write_text("-/b\n+.")
    assert rulesources.reload(file, {})
    assert (rejected(chain), chain.generation) == (["b"], 1)


def test_a_rewrite_that_comes_by_reload_is_not_judged_by_earlier_rules(tmp_path):
    path = tmp_path / "rules.xml"
    path.write_text("<regex-normalize/>")
    filters = [RegexFilter(["+/a"]), RegexNormalizer(file=path)]
    chain = current_url_filters({"STORMLIKE_URL_FILTERS": filters}, ready_made=True)
    assert rejected(chain) == ["b", "c"]
    rule = "<regex><pattern>/a</pattern><substitution>/b</substitution></regex>"
    path.write_text(f"<regex-normalize>{rule}</regex-normalize>")
    assert rulesources.reload(chain.rule_files[0], {})
    assert chain.check_stored(chain.apply("http://x.test/a", None, {}), {}) is None


def test_a_chain_cannot_come_from_a_url():
    with pytest.raises(ConfigError, match="is a URL") as error:
        load(None, STORMLIKE_URL_FILTERS="https://me:secret@x.test/urlfilters.json")
    assert "secret" not in str(error.value)


def test_rules_from_a_web_server(web, monkeypatch):
    other = web.site({"/moved": "-/b\r\n+.\r\n".encode("utf-8-sig")})
    site = web.site({"/rules": "-/a\n+."})
    chain = load(RegexFilter(file=site.url("/rules").replace("://", "://me:secret@")))
    (file,) = chain.rule_files
    assert site.hits[0].headers["Authorization"] == "Basic bWU6c2VjcmV0"

    monkeypatch.setattr(resources, "MAX_SIZE", 1000)
    cut_short = [b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n-/c\n"]
    for answer in Reply("+.", 503), Reply("+.", 404), "<html>", "+." * 600, cut_short:
        site.pages["/rules"] = answer
        with pytest.raises(StormlikeError) as error:
            rulesources.reload(file, {})
        assert "secret" not in str(error.value)
        assert rejected(chain) == ["a"]

    site.pages["/rules"] = redirect(other.url("/moved"))
    assert rulesources.reload(file, {})
    assert rejected(chain) == ["b"]
    assert "Authorization" not in other.hits[0].headers


def deny(path):
    return [{"scope": "GLOBAL", "patterns": [f"DenyPath /{path}"]}]


@pytest.fixture
def wrapper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fast.json").write_text(json.dumps(deny("a")))
    delegate = {
        "class": "com.digitalpebble.stormcrawler.filtering.regex.FastURLFilter",
        "params": {"file": "fast.json"},
    }
    return {
        "class": "com.digitalpebble.stormcrawler.elasticsearch.filtering.JSONURLFilterWrapper",
        "params": {"refresh": "60", "delegate": delegate},
    }


def test_a_wrapper_needs_a_server_and_a_command_needs_its_answer(wrapper, web):
    with pytest.raises(ConfigError, match="Set STORMLIKE_RULES_URL"):
        load(wrapper)
    site = web.site(other=Reply("busy", 503))
    with pytest.raises(StormlikeError, match="503"):
        load(wrapper, STORMLIKE_INDEX_URL=f"elasticsearch+{site.url('/pages?shards=2')}")
    assert set(site.paths()) == {"/config/_doc/fast.json"}


@pytest.mark.servers
@pytest.mark.xdist_group("opensearch")
def test_a_wrapper_follows_its_document(wrapper, server):
    from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient

    url = server("opensearch").url()
    chain = load(wrapper, STORMLIKE_RULES_URL=url)
    (file,) = chain.rule_files
    assert (rejected(chain), file.refresh) == (["a"], 60)
    with closing(ElasticsearchClient(url, {})) as client:
        document = f"{client.name}/_doc/fast.json"
        client.request("PUT", document, {"rules": deny("b")})
        try:
            assert rulesources.reload(file, {})
            assert rejected(chain) == rejected(load(wrapper, STORMLIKE_RULES_URL=url)) == ["b"]
            client.request("PUT", document, {"rules": deny("(")})
            with pytest.raises(ConfigError, match="is not valid"):
                rulesources.reload(file, {})
        finally:
            client.request("DELETE", client.name)
    with pytest.raises(ConfigError, match="There is no document"):
        rulesources.reload(file, {})
    assert rejected(chain) == ["b"]
