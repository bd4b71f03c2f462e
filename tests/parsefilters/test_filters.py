import json

import pytest

from scrapy_stormlike import parsefilters
from scrapy_stormlike.errors import ConfigError, ParseError
from scrapy_stormlike.parsefilters import (
    CollectionTagger,
    ContentFilter,
    CssFilter,
    DebugFilter,
    LdJsonFilter,
    LinkFilter,
    XPathFilter,
)
from scrapy_stormlike.parsing import Page, Parser
from tests.support.data import data_folder

E = "http://example.org"
HTML = """<title> Cats </title><link rel="canonical" href="/c">
<meta name="Description" content="All cats"><meta name="keywords" content="tea , mate,,rum">
<div id="Top"><h1>Big <i>cats</i></h1><h2>One</h2><h2> </h2></div><!-- note -->
<article><p>Lions</p><script>x()</script><p>un<b>tamed</b></p></article>
<a href="m.html">m</a><img src="m.html"><img src="n.html#x">"""


def java(name, **params):
    return {"class": f"com.digitalpebble.stormcrawler.{name}", "params": params}


def load(filters, **settings):
    return parsefilters.load_chain(
        {"STORMLIKE_PARSE_FILTERS": filters, **settings}, ready_made=True
    )


def parse(html=HTML, url=f"{E}/a/", **metadata):
    parser = Parser({"STORMLIKE_PAGE_METADATA": False})
    return parser.parse(url, html.encode(), {"content-type": ["text/html"]}, metadata)


def run(each, page=None, **settings):
    page = page or parse()
    load([each], **settings).apply(page)
    return page


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("//TITLE", ["Cats"]),
        (["//H3", "//H2", "//H1"], ["One", ""]),
        (["string(//H3)", "//H1"], [""]),
        ('//DIV[@id="Top"]/h1', ["Big cats"]),
        ('//DIV[@id="top"]', None),
        ("/HTML/BODY/DIV[4 div 4]/descendant::I", ["cats"]),
        ("//*[name()='H1' or starts-with(local-name(), 'TIT')]", ["Cats", "Big cats"]),
        ("//H2[1] | //H1", ["Big cats", "One"]),
        ("//A/@href", ["m.html"]),
        ("count(//H2)", ["2"]),
        ("boolean(//H3)", ["false"]),
        ("//comment()", ["note"]),
        ("serialize(//H1)", ["<h1>Big <i>cats</i></h1>"]),
        ("//H1/allText()", ["Big cats"]),
    ],
)
def test_xpath(expression, expected):
    assert run(java("parse.filter.XPathFilter", k=expression)).metadata.get("k") == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("//H1/text()", ["Big"]),
        ("//article/allText()", ["Lions untamed"]),
        ("//ARTICLE/tidyText()", ["Lions\nuntamed"]),
        ("//H1/html()", ["Big <i>cats</i>"]),
        ("//I/outerHtml()", ["<i>cats</i>"]),
        ("//I", ["<i>cats</i>"]),
        ("//H1/allText() | //A/@href", ["Big cats", "m.html"]),
    ],
)
def test_xsoup(expression, expected):
    assert run(java("jsoup.XPathFilter", k=expression)).metadata["k"] == expected


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("h1", ["Big cats"]),
        ("#Top > h1::text", ["Big"]),
        (["h3", "img::attr(src)"], ["m.html", "n.html#x"]),
    ],
)
def test_css_appends(selector, expected):
    assert run(CssFilter({"k": selector}), parse(k=["old"])).metadata["k"] == ["old", *expected]


@pytest.mark.parametrize(
    ("each", "message"),
    [
        (XPathFilter({"k": "//A["}), "not valid XPath"),
        (XPathFilter({"k": "//A[matches(., 'x')]"}), "no function matches"),
        (XPathFilter({"k": 5}), "not a string"),
        (XPathFilter("//A"), "not a dict"),
        (CssFilter({"k": "a >> ["}), "not a valid CSS selector"),
        (LdJsonFilter({"k": "author.name"}), "not a JSON Pointer"),
        (CollectionTagger([{"name": "a"}]), "includePatterns"),
        (java("parse.filter.Nope"), "not a known filter"),
        (java("parse.filter.LanguageID", minProb=2), "from 0 to 1"),
        (lambda: None, r"must take \(page\)"),
    ],
)
def test_a_wrong_filter_stops_start_up(each, message):
    with pytest.raises(ConfigError, match=f"STORMLIKE_PARSE_FILTERS, entry 1: .*{message}"):
        load([each])


def test_links_are_resolved_and_added_once():
    page = run(java("parse.filter.LinkParseFilter", a="//IMG/@src", b=["//IMG/@src"]))
    links = [(link.url, link.metadata) for link in page.new_outlinks()]
    assert links == [(f"{E}/a/m.html", {"anchors": ["m"]}), (f"{E}/a/n.html", {})]
    assert len(run(LinkFilter("//IMG/@src"), STORMLIKE_MAX_LINKS=1).outlinks) == 1


def test_content_takes_the_first_pattern_with_text():
    page = run(java("parse.filter.ContentFilter", a="//MAIN", b="//H2[2]", c="//ARTICLE", d="//H1"))
    assert (page.text, page.metadata["contentFilter.matched"]) == ("Lions untamed\n", ["c"])
    page = run(ContentFilter({"a": "//MAIN"}))
    assert (page.text, page.metadata.get("contentFilter.matched")) == (parse().text, None)


def test_nested_matches_stay_bounded():
    html = "<div>" * 200 + "x" * 1000
    assert run(ContentFilter({"a": "//DIV"}), parse(html)).text == "x" * 1000 + "\n"
    page = run(XPathFilter({"k": "//DIV"}), parse(html), STORMLIKE_TEXT_MAX_LENGTH=2500)
    assert list(map(len, page.metadata["k"])) == [1000, 1000, 500]
    crowded = parse("<div>" * 200 + "<br>" * 60_000 + "</div>" * 200 + "<div>last")
    assert run(XPathFilter({"k": "//DIV"}), crowded).metadata["k"] == ["", "", "", "last"]


def test_ld_json_reads_all_scripts_arrays_and_graphs():
    scripts = [
        "{broken",
        "[" * 100_000,
        '//<![CDATA[\n{"author": [{"name": "Ana"}], "n": 1.50, "a/b": null, "tags": ["x", true]};',
        json.dumps(
            [{"@graph": [{"author": [{"name": "Bo\ud800"}]}, {"author": [{"name": "Ana"}]}]}]
        ),
    ]
    html = "".join(f'<script type="application/LD+JSON">{text}</script>' for text in scripts)
    pointers = {"by": "/author/0/name", "n": "/n", "null": "/a~1b", "tags": "/tags"}
    page = run(java("parse.filter.LDJsonParseFilter", **pointers, no="/author/0"), parse(html))
    found = [page.metadata.get(key) for key in [*pointers, "no"]]
    assert found == [["Ana", "Bo\ufffd"], ["1.50"], ["null"], ["x", "true"], None]


def test_domain():
    page = run(java("parse.filter.DomainParseFilter"), Page("http://m.example.co.uk/"))
    run(java("parse.filter.DomainParseFilter", key="host", byHost=True), page)
    assert page.metadata == {"domain": ["example.co.uk"], "host": ["m.example.co.uk"]}


def test_signature():
    hello = ["5d41402abc4b2a76b9719d911017c592"]
    name = "parse.filter.MD5SignatureParseFilter"
    page = run(java(name, keyNameCopy="old"), Page(E, b"hello", metadata={"signature": ["1"]}))
    assert page.metadata == {"signature": hello, "old": ["1"]}
    for page in Page(E, b"x", text="hello"), Page("hello", b"x", text=" "):
        assert run(java(name, keyName="s", useText=True), page).metadata == {"s": hello}


def test_the_comma_splitter_keeps_every_value():
    page = Page(E, metadata={"k": ["tea , mate,,rum", "gin"], "blank": [","]})
    run(java("parse.filter.CommaSeparatedToMultivaluedMetadata", keys=["k", "blank", "no"]), page)
    assert page.metadata == {"k": ["tea", "mate", "rum", "gin"]}


@pytest.mark.parametrize(
    ("mime", "word"),
    [
        ("", "unknown"),
        ("Application/MSWord", "word"),
        ("image/png", "image"),
        ("text/csv", "other"),
    ],
)
def test_format(mime, word):
    page = Page(E, metadata={"parse.Content-Type": [mime]})
    assert run(java("parse.filter.MimeTypeNormalization"), page).metadata["format"] == [word]


@pytest.mark.parametrize(
    ("path", "expected"), [("/guide/a", ["guides", "all"]), ("/guide/a.pdf", ["all"]), ("/", None)]
)
def test_collections_match_the_whole_url(path, expected):
    collections = [
        {"name": "guides", "includePatterns": [".*/guide/.*"], "excludePatterns": [r".*\.pdf"]},
        {"name": "part", "includePatterns": ["/guide/", "http|a"]},
        {"name": "all", "includePatterns": [".*guide.*"]},
    ]
    assert (
        run(CollectionTagger(collections), Page(E + path)).metadata.get("collections") == expected
    )


def test_language():
    text = "Die Katze schläft den ganzen Tag auf dem warmen Ofen und wacht erst am Abend auf."
    each = java("parse.filter.LanguageID", key="l", minProb=0.9, **{"md.skip": "known"})
    cases = [({}, ["de"]), ({"known": ["x"]}, None), ({"parse.lang": ["PT-br"]}, ["pt"])]
    for metadata, expected in cases:
        assert run(each, Page(E, text=text, metadata=metadata)).metadata.get("l") == expected


def test_debug_dumps_the_dom(tmp_path):
    run(DebugFilter(tmp_path / "dom.xml"))
    assert "<h1>Big <i>cats</i></h1>" in (tmp_path / "dom.xml").read_text()


def test_markup_filters_pass_over_pages_without_any():
    filters = [XPathFilter({"k": "string(.)"}), CssFilter({"k": "*"}), LinkFilter("//@href")]
    page = Page(E, b"<urlset/>", kind="sitemap")
    load([*filters, ContentFilter({"k": "/*"}), LdJsonFilter({"k": "/a"}), DebugFilter]).apply(page)
    assert (page.metadata, page.outlinks) == ({}, [])


def test_the_dom_is_built_only_for_xpath():
    page = parse()
    load(None).apply(page)
    assert (page.metadata["domain"], page.metadata["format"]) == (["example.org"], ["html"])
    assert not {"tree", "dom"} & set(vars(page))
    assert "dom" not in vars(run(CssFilter({"k": "h1"}), page))


def test_a_lone_value_becomes_a_list():
    page = run(lambda page: page.metadata.update(a="x", b=[1], c=None), Page(E))
    assert page.metadata == {"a": ["x"], "b": ["1"]}


def test_keys_of_the_wrong_type_are_named():
    with pytest.raises(ConfigError, match=r"keys = \[1\] is not valid"):
        load([java("parse.filter.CommaSeparatedToMultivaluedMetadata", keys=[1])])


def test_a_filter_adds_links_as_a_page_writes_them():
    def more(page):
        page.add_outlink("../é#top", {"kind": "more"})
        page.add_outlink("mailto:a@example.org")

    new = run(more).new_outlinks(lambda urls: set(urls) - {f"{E}/a/m.html"})
    links = [(link.url, link.metadata) for link in new]
    assert links == [(f"{E}/%C3%A9", {"kind": ["more"]})]


@pytest.mark.parametrize(
    ("slip", "fix"),
    [
        (lambda page: page.outlinks.append("/x"), "add_outlink"),
        (lambda page: setattr(page, "title", None), "must be strings"),
        (lambda page: setattr(page.add_subdocument(E), "text", b"x"), "must be strings"),
    ],
)
def test_a_wrong_type_is_blamed_on_its_filter(slip, fix):
    with pytest.raises(ParseError, match=f"lambda: .*{fix}"):
        run(slip)


def test_a_failure_names_its_stage_and_is_logged_once(caplog):
    chain = load([lambda page: 1 / 0], STORMLIKE_JSOUP_FILTERS=[lambda page: [][0]])
    for page, stage in [(parse(), "jsoup filtering"), *[(Page(E), "content filtering")] * 3]:
        with pytest.raises(ParseError, match=f"^{stage}: lambda: "):
            chain.apply(page)
    assert len(caplog.records) == 2


@pytest.mark.parametrize("version", ["1.11", "3.4"])
def test_stormcrawlers_templates(version):
    folder = data_folder("stormcrawler-configs") / version
    jsoup = folder / "jsoupfilters.json" if version == "3.4" else None
    page = parse()
    load(folder / "parsefilters.json", STORMLIKE_JSOUP_FILTERS=jsoup).apply(page)
    expected = {
        "canonical": ["/c"],
        "parse.title": ["Cats"],
        "parse.description": ["All cats"],
        "parse.keywords": ["tea", "mate", "rum"],
        "domain": ["example.org"],
    }
    expected |= {"format": ["html"]} if jsoup else {"contentFilter.matched": ["pattern3"]}
    assert page.metadata == parse().metadata | expected
    assert page.text == (parse().text if jsoup else "Lions untamed\n")


def test_stormcrawlers_sample_collections():
    file = data_folder("stormcrawler-configs") / "1.11" / "collections.json"
    page = Page("http://stormcrawler.net/a")
    run(java("parse.filter.CollectionTagger"), page, STORMLIKE_COLLECTIONS_FILE=file)
    assert page.metadata == {"collections": ["stormcrawler", "crawler"]}
