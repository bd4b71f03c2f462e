import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike import urlfilters
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.urlfilters import (
    DepthFilter,
    ExtensionFilter,
    FastFilter,
    HostFilter,
    Normalizer,
    RegexFilter,
    RegexNormalizer,
    Rejection,
)
from scrapy_stormlike.utils.urls import normalize
from tests.support.data import data_folder, expectations

E = "http://example.org"


def java(name, **params):
    return {"class": f"org.apache.stormcrawler.filtering.{name}", "params": params}


def load(*filters, robots=None, **settings):
    settings["STORMLIKE_URL_FILTERS"] = list(filters) or None
    return urlfilters.load_chain(settings, ready_made=True, robots=robots)


def result(chain, url, source=None, **metadata):
    verdict = chain.apply(url, source, {key: [value] for key, value in metadata.items()})
    if isinstance(verdict, Rejection):
        assert not verdict.failed
        return None
    return verdict


def kept(chain, *paths, source=None, **metadata):
    """The paths, or URLs, that pass unchanged."""
    urls = {path: path if "://" in path else E + path for path in paths}
    return [path for path, url in urls.items() if result(chain, url, source, **metadata) == url]


def test_the_default_chain_drops_only_plain_waste():
    wanted = [
        *("/50%", "/a|b?x={1}", "/img/img/x", "/2011/11/11/11/11", "/sitemap.xml.gz", "/1.gz"),
        *("/a.pdf", "/a.docx", "/view?file=a.png", "/a.png/", "https://example.zip", "/?a/a/a/a/a"),
        *("/viewer#a.png", "/#/a/a/a/a"),
    ]
    waste = [
        "/a.PNG?v=1",
        "/a.svg#x",
        "/a.tar.gz",
        "/a.mp4",
        "/css/a.css",
        "/static/a.js",
        "/p/p/p/p/",
        "/a/b" * 4,
    ]
    assert kept(load(), *wanted, *waste) == wanted
    assert not urlfilters.load_chain({}, ready_made=False)


def test_the_default_chain_keeps_every_web_url_of_the_public_table():
    chain = load()
    urls = [normalize(row["url"]) for row in expectations("urls", "normalise.jsonl")]
    urls = [url for url in urls if url]
    assert len(urls) > 60
    assert kept(chain, *urls) == list(dict.fromkeys(urls))


def test_extensions_can_be_added_and_allowed():
    chain = load(ExtensionFilter(allow=[".PNG"], deny="pdf"))
    assert kept(chain, "/a.png", "/a.pdf", "/a.jpg") == ["/a.png"]


def test_basic():
    chain = load(java("basic.BasicURLFilter", maxLength=40))
    paths = ["/a/b/a/", "/1/x/1/y/1?z", "/a/b/a/c/a", "/" + "x" * 22]
    assert kept(chain, *paths) == paths[:2]


def test_self_keeps_a_redirect_that_changes_only_case():
    chain = load(java("basic.SelfURLFilter"))
    assert kept(chain, "/Faq", "/faq", "/faq/2", source=f"{E}/Faq") == ["/faq/2"]
    assert kept(chain, "/Faq", "/faq", source=f"{E}/Faq", _redirTo=f"{E}/faq") == ["/faq"]


@pytest.mark.parametrize(
    ("limit", "metadata", "passes"),
    [
        (2, {"depth": "1"}, True),
        (2, {"depth": "2"}, False),
        (0, {}, False),
        (0, {"depth": "-1"}, True),
        (-1, {"depth": "99"}, True),
        (-1, {"depth": "1", "max.depth": "1"}, False),
        (1, {"depth": "1", "max.depth": "5"}, True),
        (1, {"depth": "1", "max.depth": "-1"}, False),
        (1, {"depth": "deep"}, True),
    ],
)
def test_depth(limit, metadata, passes):
    assert bool(kept(load(java("depth.MaxDepthFilter", maxDepth=limit)), "/", **metadata)) == passes


@pytest.mark.parametrize(
    ("params", "count"),
    [({"ignoreOutsideHost": True}, 1), ({"ignoreOutsideDomain": True}, 2), ({}, 3)],
)
def test_host(params, count):
    chain = load(java("host.HostURLFilter", **params))
    urls = ["http://WWW.example.co.uk:81/", "http://cdn.example.co.uk/", "http://other.co.uk/"]
    assert kept(chain, *urls, source="http://www.example.co.uk/") == urls[:count]
    assert kept(chain, *urls) == urls


def test_metadata():
    chain = load(java("metadata.MetadataFilter", leaf="yes", isSitemap=False))
    assert [kept(chain, "/", leaf="YES"), kept(chain, "/", isSitemap="false")] == [[], []]
    assert kept(chain, "/", leaf="no") == ["/"]


def test_robots_lets_unknown_hosts_pass():
    verdicts = {f"{E}/tmp": False, f"{E}/a": True}
    chain = load(java("robots.RobotsFilter"), robots=verdicts.get)
    assert kept(chain, "/tmp", "/a", "http://new.test/") == ["/a", "http://new.test/"]
    chain = load(java("robots.RobotsFilter", limitToSameHost=True), robots=verdicts.get)
    assert kept(chain, "/tmp", source="http://new.test/") == ["/tmp"]


def test_sitemap():
    on = load(java("sitemap.SitemapFilter"), STORMLIKE_SITEMAP_DISCOVERY=True)
    off = load(java("sitemap.SitemapFilter"))
    assert not kept(on, "/", foundSitemap="true")
    assert not kept(off, "/", foundSitemap="true", **{"sitemap.discovery": "true"})
    assert kept(on, "/", foundSitemap="true", isSitemap="true")
    assert kept(on, "/", foundSitemap="false")
    assert kept(off, "/", foundSitemap="true")


SID = {"queryElementsToRemove": ["sid"]}


@pytest.mark.parametrize(
    ("params", "url", "expected"),
    [
        ({}, " HTTP://Shop.Example.org/a/./b/../c//d#top#2", "http://shop.example.org/a/c/d"),
        ({}, f"{E}/%7eann/%2f%41 é", f"{E}/~ann/%2FA%20%C3%A9"),
        ({}, f"{E}/%u00e9[1]|", f"{E}/%C3%A9%5B1%5D%7C"),
        ({}, f"{E}/p&x=1&y=2", f"{E}/p?x=1&y=2"),
        ({}, f"{E}/a/b/..", f"{E}/a/"),
        ({}, "http://u:p@Example.org/", f"{E}/"),
        *[
            ({}, url, url)
            for url in (
                *(f"{E}/salt&pepper", f"{E}/l?p=/a&q=1", f"{E}/?b=2&a=1", f"{E}:80", f"{E}/?"),
                *(f"{E}/../a", "http://[::1]:81/", "http://u:p@example.org/", "mailto:a@b.test"),
            )
        ],
        *[({}, url, None) for url in (f"{E}/50%", f"{E}/{{a}}", "javascript:a", "/a", f"{E}:x/")],
        ({"checkValidURI": False}, f"{E}/50%//a", f"{E}/50%//a"),
        ({"removeAnchorPart": False}, f"{E}/#a", f"{E}/#a"),
        ({"unmangleQueryString": False}, f"{E}/p&x=1", f"{E}/p&x=1"),
        (SID, f"{E}/l?z=1&sid=9&a=x%20y&z=0&SID", f"{E}/l?SID&a=x+y&z=1&z=0"),
        (SID, f"{E}/l;sid=9;v=2", f"{E}/l?v=2"),
        (SID, f"{E}/l?sid=9", f"{E}/l"),
        (SID, f"{E}/l?q=caf%e9&p=/%2B", f"{E}/l?p=%2F%2B&q=caf%E9"),
        ({"removeHashes": True}, f"{E}/l?t={'0aF1' * 8}&n=1", f"{E}/l?n=1"),
        ({"hostIDNtoASCII": True}, "http://Bücher.example/", "http://xn--bcher-kva.example/"),
        ({"hostIDNtoASCII": True}, "http://bü..example/", None),
    ],
)
def test_normalizer(params, url, expected):
    assert result(load(java("basic.BasicURLNormalizer", **params)), url) == expected


@given(st.text("/.%2eEu0&=?;#[ aé\ud800+", max_size=14))
def test_the_normalizer_never_raises_and_gives_ascii(path):
    url = result(load(Normalizer(remove_hashes=True)), f"{E}/{path}")
    assert url is None or (url.startswith(f"{E}/") and url.isascii() and " " not in url)


def test_regex_first_hit_decides_and_no_hit_rejects():
    chain = load(java("regex.RegexURLFilter", urlFilters=[r"-/cart\b", "+^https:"]))
    assert chain.apply("https://example.org/cart?x", None, {}).rule == r"-/cart\b"
    assert chain.apply(f"{E}/", None, {}).rule == "no rule matched"
    assert kept(chain, "https://example.org/cartoon")


def test_only_stray_white_space_is_trimmed_from_a_rule():
    chain = load(RegexFilter(["-/a$ \t", "-/b| ", "-/c\\ ", "- ", "+.\xa0"]))
    assert kept(chain, "/a", "/b", "/c", "/d") == ["/c", "/d"]


def test_a_regex_file_is_never_misloaded_in_silence(tmp_path, caplog):
    file = tmp_path / "rules.txt"
    file.write_text("# note\n\n -/a\n-/b \n\t\n+.\n")
    assert kept(load(RegexFilter(file=file)), "/a", "/b") == ["/a"]
    assert "line 3 starts with a space" in caplog.text
    file.write_text("-/a\n/b\n+.\n")
    with pytest.raises(ConfigError, match=r"rules\.txt, line 2: '/b' is no rule"):
        load(RegexFilter(file=file))


@pytest.mark.parametrize(
    "each",
    [
        RegexFilter([r"-(a|aa)+\1$", "+."]),
        RegexFilter([r"-(?=.*.*.*.*.*[bc])", "+."]),
        RegexNormalizer([(r"(a|aa)+$|!", "")]),
    ],
)
def test_a_runaway_rule_rejects_instead_of_hanging(each):
    chain = load(each)
    verdicts = {chain.apply(f"{E}/{n}/{'a' * 2000}!", None, {}).rule for n in range(30)}
    assert verdicts == {"TimeoutError"}
    assert kept(chain, "/")


def test_regex_normalizer_applies_each_rule_to_the_last_result(tmp_path):
    file = tmp_path / "rules.xml"
    file.write_text(
        r"""<?xml version="1.0" encoding="UTF-16"?><regex-normalize>
        <regex><pattern>/print/(\d+)</pattern><substitution>/story/$1</substitution></regex>
        <regex><pattern>story</pattern></regex>
        <regex><pattern>(?&lt;=story/42);v=\d+</pattern><substitution/></regex>
        <regex><pattern>.*/gone</pattern><substitution/></regex></regex-normalize>""",
        encoding="utf-16",
    )
    chain = load(java("regex.RegexURLNormalizer", regexNormalizerFile=str(file)))
    assert result(chain, f"{E}/print/42;v=7") == f"{E}/story/42"
    assert result(chain, f"{E}/gone") is None
    inline = load(java("regex.RegexURLNormalizer", urlNormalizers=[{"pattern": "x$"}]))
    assert result(inline, f"{E}/ax") == f"{E}/a"


@pytest.mark.parametrize(
    ("each", "message"),
    [
        (java("basic.BasicURLNormalizer", queryElementsToRemove=[1]), "Use a list of strings"),
        (ExtensionFilter(deny=[3]), r"\[3\] is not valid"),
        (RegexNormalizer([{"pattern": "a", "substitution": 1}]), "rule 1: .* is no rule"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(each, message):
    with pytest.raises(ConfigError, match=message):
        load(each)


def test_rewriting_cannot_grow_without_bound():
    assert load(RegexNormalizer([(".+", "$0$0")] * 60)).apply(E, None, {}).rule == "too long"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<regex-normalize>\n<regex>&</regex>", "line 2"),
        ("<rules/>", "Use <regex-normalize>"),
        (
            "<regex-normalize>\n<regex><pattern>(</pattern><substitution/></regex></regex-normalize>",
            "line 2: the pattern",
        ),
    ],
)
def test_a_broken_normalizer_file_stops_start_up(tmp_path, text, message):
    (tmp_path / "rules.xml").write_text(text)
    with pytest.raises(ConfigError, match=rf"rules\.xml.*{message}"):
        load(RegexNormalizer(file=tmp_path / "rules.xml"))


SCOPES = [
    {"scope": "GLOBAL", "patterns": ["DenyPath ."]},
    {"scope": "domain:Example.org", "patterns": ["AllowPath ^/docs/", "denypath ."]},
    {"scope": "host:www.example.org", "patterns": ["AllowPathQuery ^/blog\\?ok"]},
    {"scope": "metadata:kind=Leaf", "patterns": ["DenyPath ."]},
    {"scope": "GLOBAL", "patterns": ["DenyPathQuery print=1", "DenyPath secret"]},
]
BLOG = "http://www.example.org/blog?ok"


@pytest.mark.parametrize("document", [SCOPES, {"any": SCOPES}])
def test_fast_filter_allows_only_within_a_scope(tmp_path, document):
    (tmp_path / "fast.json").write_text(json.dumps(document))
    chain = load(java("regex.FastURLFilter"), STORMLIKE_FAST_FILTER_FILE=tmp_path / "fast.json")
    wanted = ["/docs/a", "/docs/?secret", "http://example.net/blog", "http://notexample.org/"]
    assert kept(chain, *wanted, "/blog", "/docs/a?print=1", BLOG) == wanted
    assert not kept(chain, "/docs/a", kind="LEAF")
    assert chain.apply(f"{E}/blog", None, {}).rule == "domain:Example.org denypath ."


def test_fast_filter_can_let_the_narrowest_scope_decide():
    chain = load(FastFilter(SCOPES, allow_is_final=True))
    assert kept(chain, "/docs/a?print=1", BLOG, "/blog") == ["/docs/a?print=1", BLOG]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"scope": "site:a", "patterns": []}, "line 3: 'site:a' is no scope"),
        ({"scope": "GLOBAL"}, 'needs a "scope" and a list of "patterns"'),
        ({"scope": "GLOBAL", "patterns": ["Deny a"]}, "line 5: 'Deny a' is no rule"),
        ({"scope": "GLOBAL", "patterns": ["DenyPath ("]}, "line 5: the pattern"),
    ],
)
def test_a_broken_fast_file_stops_start_up(tmp_path, entry, message):
    (tmp_path / "fast.json").write_text(json.dumps([entry], indent=1))
    with pytest.raises(ConfigError, match=message):
        load(FastFilter(file=tmp_path / "fast.json"))


def test_stored_urls_meet_only_rules_that_need_no_source():
    chain = load(
        HostFilter(), lambda url, source, metadata: False, FastFilter(SCOPES), DepthFilter(2)
    )
    assert chain.check_stored(f"{E}/docs/a", {"kind": ["leaf"], "depth": ["2"]}) is None
    assert chain.check_stored(f"{E}/docs/a", {"depth": ["3"]}).filter == "DepthFilter"
    assert chain.check_stored(f"{E}/blog", {}).filter == "FastFilter"


def test_a_rewritten_url_is_not_judged_by_rules_written_for_the_original():
    chain = load(RegexFilter(["+/print/"]), RegexNormalizer([("/print/", "/story/")]))
    assert chain.check_stored(result(chain, f"{E}/print/1"), {}) is None


@pytest.mark.parametrize("version", ["1.11", "3.4"])
def test_stormcrawlers_templates(version):
    file = data_folder("stormcrawler-configs") / version / "urlfilters.json"
    chain = urlfilters.load_chain({"STORMLIKE_URL_FILTERS": file}, ready_made=True)
    wanted = ["/a", "/a.pdf", "http://cdn.example.org/"]
    unwanted = ["/", "/a.JPG?x", "/a.gz", "/50%", "/a/a/a", "/" + "x" * 1024, "http://example.net/"]
    assert kept(chain, *wanted, *unwanted, source=f"{E}/") == wanted
    private = ["http://localhost:81/", "http://10.0.0.1/", "http://[::1]/", "ftp://example.org/"]
    assert kept(chain, *private, "http://172.32.0.1/") == ["http://172.32.0.1/"]
    hashed = f"{E}/?t={'a' * 32}"
    assert result(chain, hashed) == (hashed if version == "1.11" else f"{E}/")
    assert bool(kept(chain, "/a", isSitemap="false")) == (version == "3.4")


def test_stormcrawlers_sample_rules(tmp_path):
    folder = data_folder("stormcrawler-configs") / "1.11"
    chain = load(FastFilter(file=folder / "fast.urlfilter.json"))
    urls = [
        f"http://stormcrawler.net/{path}" for path in ("digitalpebble/", "a", "digitalpebble/.jpg")
    ]
    assert kept(chain, *urls) == urls[:1]
    assert not kept(chain, "/a", key="value")

    text = (folder / "default-regex-normalizers.xml").read_text()
    text = text[text.index("<regex-normalize>") :]
    (tmp_path / "all.xml").write_text(
        text.replace("<!--", "").replace("-->", "").replace("&amp;v", "v")
    )
    chain = load(RegexNormalizer(file=tmp_path / "all.xml"))
    assert result(chain, f"{E}//a/INDEX.Html;jsessionid=1#b") == f"{E}/a/"
