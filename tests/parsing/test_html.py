import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.core.frontier.seen import SeenCache, SeenWithin
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.parsing import nesting
from scrapy_stormlike.parsing.links import Resolver
from scrapy_stormlike.utils.urls import resolve
from tests.parsing.helpers import urls


@pytest.fixture(scope="session")
def html(parse):
    return lambda body, **options: parse(body, type="text/html", **options)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>un<b>believ</b>able</p><p>next<br>line</p>end", "unbelievable next line end"),
        ("a<div>b</div>c<table><tr><td>d<td>e</table>", "a b c d e"),
        ("<p>a<span><div>b</div></span>c", "a b c"),
        ("<h1>a</h1><h2>b</h2><ul><li>c</li><li>d</li></ul>", "a b c d"),
        (" a \n\t b&nbsp;c ", "a b c"),
        ("a<script>x</script>b<style>y</style><!-- z --><template>t</template>", "ab"),
        ("a<pre>x\n  y<pre> z</pre></pre>b  c", "a x\n  y\n z b c"),
        ("<html><body>a</body></html><p>late", "a late"),
        ("<frameset><frame src=f></frameset>", ""),
        ("<pre><span>a</span>=<b>1</b>\n  b<br>c</pre>", "a=1\n  b\nc"),
        ("a<img src=x><i></i>b<!-- c -->c", "abc"),
    ],
)
def test_text(html, body, text):
    assert html(body).text == text


def test_text_rules(html):
    body = "<nav>menu <a href=x>X</a></nav><div id=m>one <div>two</div><i>ad</i></div><div>3</div>"
    assert html(body, TEXT_INCLUDE=["article", "div", "nav"]).text == "one two ad\n3"
    assert html(body, TEXT_INCLUDE='DIV[id="m"], nav').text == "menu X\none two ad"
    assert html(body, TEXT_INCLUDE=["article"], TEXT_EXCLUDE=["NAV", "#m i"]).text == "one two 3"
    assert html(body, TEXT_INCLUDE=["#m div"], TEXT_EXCLUDE=["#m"]).text == ""
    assert html(body, TEXT_EXCLUDE=["nav"]).outlinks[0].metadata == {"anchors": ["X"]}
    assert html(body, EXTRACT_TEXT=False).text == ""
    page = html(body, TEXT_MAX_LENGTH=4)
    assert (page.text, page.metadata["parse.truncated"]) == ("menu", ["text"])


def test_a_wrong_selector_names_its_setting(html):
    with pytest.raises(ConfigError, match=r"STORMLIKE_TEXT_INCLUDE.*'div\[' is not a CSS"):
        html("", TEXT_INCLUDE=["div["])


def test_trees_are_whole_and_lazy(html):
    page = html("<p>a</p><script>s</script></html><a href=late>é</a>", TEXT_EXCLUDE=["p"])
    assert not {"tree", "dom"} & vars(page).keys()
    assert page.tree.css_first("script").text() == "s"
    assert page.dom.xpath("//p/text() | //a/text()") == ["a", "é"]


def test_description(html):
    body = """<svg><title>icon</title></svg><title> A\n title </title>
        <meta name=Description content=" d "><meta name=keywords content="a, b,">
        <link rel="Canonical" href="../c#x">"""
    keys = ["parse.title", "parse.description", "parse.keywords", "canonical"]
    metadata = html(body).metadata
    assert [metadata[key] for key in keys] == [["A title"], ["d"], ["a", "b"], ["http://a.test/c"]]
    for settings in [{"CONF": "c.yaml"}, {"PARSE_FILTERS": "f.json"}, {"PAGE_METADATA": False}]:
        page = html(body, **settings)
        assert page.title == "A title" and not page.metadata.keys() & keys
    assert "canonical" in html(body, CONF="c.yaml", PAGE_METADATA=True).metadata


def test_links(html):
    body = """<base target=x><base href="/b/"><a href="x#1">One</a><a href=" x#2"> two\n2 </a>
        <a href=x></a><a href="?q=1"><p>a</p><p>b</p></a><a name=n></a><a href="mailto:a"></a>
        <a href="http://[bad"></a><a rel="noopener NoFollow" href=no>n</a><area href=//b.test>"""
    assert html(body).outlinks == [
        Outlink("http://a.test/b/x", {"anchors": ["One", "two 2"]}),
        Outlink("http://a.test/b/?q=1", {"anchors": ["a b"]}),
        Outlink("http://b.test/"),
    ]
    assert Outlink("http://a.test/b/no") in html(body, OBEY_NOFOLLOW=False).outlinks
    assert not any(link.metadata for link in html(body, TRACK_ANCHORS=False).outlinks)
    assert urls(html("<frameset><frame src=f><frame></frameset>")) == ["http://a.test/dir/f"]


def test_a_query_is_in_the_charset_of_the_page(parse):
    page = parse('<a href="/é?é">'.encode("latin-1"), type="text/html; charset=latin-1")
    assert urls(page) == ["http://a.test/%C3%A9?%E9"]


def test_new_outlinks(html):
    body, seen = "<a href=/1></a><a href=/2></a>", SeenWithin(SeenCache(10), 1)
    seen.add("http://a.test/1")
    page = html(body)
    assert page.new_outlinks(seen.unseen) == [Outlink("http://a.test/2")]
    page.outlinks[1:] = [Outlink("http://a.test/3")]
    assert page.new_outlinks(seen.unseen) == [Outlink("http://a.test/3")]
    assert html(body, FOLLOW_LINKS=False).new_outlinks() == []


HREFS = st.lists(
    st.sampled_from([*"/a.?#%:@\\ é&=+~,;'\t", "..", "%2e", "//", "http://", "http://a.test/"])
).map("".join)
BASES = st.sampled_from(
    ["http://a.test", "HTTP://A.test:80/x/../y/z?q=/r/#f/", "https://u:p@a.test:8/a//b/"]
)


@given(BASES, st.lists(HREFS, min_size=10, max_size=10))
def test_short_cuts_resolve_as_a_browser_does(html, base, hrefs):
    expected = [resolve(base, href) for href in hrefs]
    assert [Resolver(base).resolve(href) for href in hrefs] == expected
    page = html("".join(f'<a href="{h.replace("&", "&amp;")}"></a>' for h in hrefs), url=base)
    assert urls(page) == list(dict.fromkeys(filter(None, expected)))


@pytest.mark.parametrize(
    ("head", "headers", "expected"),
    [
        ("", [], ""),
        ('<meta name=ROBOTS content="NoIndex">', [], "noIndex"),
        ('<meta name=robots content=all><meta name=robots content="none">', [],
         "noIndex noFollow noCache"),
        ('<meta name=mybot content=nofollow><meta name=other content=noindex>', [], "noFollow"),
        ('<meta name=robots content="max-image-preview: none">', [], ""),
        ('<meta name=robots content="noarchive">', ["noindex"], "noIndex noCache"),
        ("", ["other: noindex, nofollow", "noarchive"], "noCache"),
        ("", ["other: nofollow, MyBot: noindex, noarchive"], "noIndex noCache"),
        ("", ["unavailable_after: Friday, 25 Jun 2031 15:00:00 PST, noindex"], "noIndex"),
    ],
)  # fmt: skip
def test_robots_directives(html, head, headers, expected):
    page = html(head + "<a href=x>x</a>", robots=headers, USER_AGENT="MyBot/1.0")
    for name in ["noIndex", "noFollow", "noCache"]:
        assert page.metadata[f"robots.{name}"] == [str(name in expected).lower()]
    assert bool(page.outlinks) == ("noFollow" not in expected)


def test_robots_sources_can_be_turned_off(html):
    body, headers = "<meta name=robots content=nofollow><a href=/x>x</a>", ["noindex"]
    assert html(body, robots=headers, OBEY_ROBOTS_META=False).outlinks
    assert html(body, robots=headers, OBEY_ROBOTS_HEADER=False).metadata["robots.noIndex"] == [
        "false"
    ]
    assert html(body, OBEY_NOFOLLOW=False).outlinks == [Outlink("http://a.test/x")]


@pytest.mark.parametrize(
    ("content", "refresh", "links"),
    [
        ("0; URL=/to", "http://a.test/to", []),
        ("1.5,url = '/to' x", "http://a.test/to", []),
        ("0;&quot;/to&quot;", "http://a.test/to", []),
        ("600; url=/to", None, ["http://a.test/to"]),
        ("0; url=page#top", None, []),
        ("0", None, []),
        ("0; url=", None, []),
        ("0; url=javascript:x()", None, []),
    ],
)
def test_refresh(html, content, refresh, links):
    page = html(f'<meta http-equiv=Refresh content="{content}">text')
    assert (page.refresh, urls(page), page.text) == (refresh, links, "text")


def test_refresh_for_browsers_without_scripts_or_turned_off(html):
    meta = '<meta http-equiv=refresh content="0;url=/to">'
    assert html(f"<noscript>{meta}</noscript>").refresh is None
    assert html(meta, METAREFRESH_ENABLED="False").refresh is None


PIECES = [b"<title>", b"</title>", b"<pre>", b"</pre>", b"<svg>", b"<textarea>", b"<a href=x>"]
PIECES += [b"<table>", b"<b>", b"<p>", b"\0", b"&#0;", b"&#xD800;", b"\xed\xa0\x80", b"\xff", b"a"]


@given(st.lists(st.sampled_from(PIECES)), st.sampled_from(["utf-8", "utf-16", "gbk", "utf-7", "x"]))
def test_any_page_gives_storable_text(parse, pieces, charset):
    page = parse(b"<html>" + b"".join(pieces), type=f"text/html; charset={charset}")
    anchors = [text for link in page.outlinks for text in link.metadata.get("anchors", [])]
    assert b"\0" not in "".join([page.title, page.text, *anchors]).encode()


NESTING = ["<div>", "<ul><li>", "<li><dd>", "<div></x>", "<p><b a={}>", "<span>"]
NOT_CLOSED = ["<span><div></span>", "<div><object></div>", "<li><ul></li>", "<form><div></form>"]
NOT_CLOSED += ["<div><!--</div>-->", "<div id='</div>'>", "<div><style></div></style>"]


@pytest.mark.parametrize("tag", NESTING + NOT_CLOSED)
def test_deep_nesting_is_flattened_and_nothing_is_lost(html, tag):
    page = html("".join(map(tag.format, range(100_000 // tag.count("<")))) + "end <a href=/x>x</a>")
    assert (page.text, urls(page)) == ("end x", ["http://a.test/x"])
    node, depth = page.tree.css_first("a"), 0
    while node := node.parent:
        depth += 1
    assert depth <= nesting.MAX_DEPTH + 10


def test_huge_tags_lose_what_would_cost_quadratic_time_or_memory(html):
    attributes, value = " ".join(f"a{n}" for n in range(100_000)), "x y" * 20_000
    page = html(f'<p {attributes}><b id="{value}"><a href=/x id="{value}">x<img alt="{value}">')
    found = [page.tree.css_first(tag).attributes for tag in ["p", "b", "a", "img"]]
    assert found == [{}, {}, {"href": "/x", "id": ""}, {"alt": value}]


def test_large_sloppy_pages_are_left_alone():
    markup = b"<table>" + b"<tr><td><ul><li><b>x</b><li><span>y</ul><br>" * 3000
    markup += b"<section><div><!-- <p><b>x</b> --><script>'<q>x</q>'</script></section>" * 1000
    assert nesting.defuse(markup) == (markup, False)


def test_limits_on_links_and_tags(html, monkeypatch):
    body = "".join(f"<a href=/{n}></a>" for n in range(6000))
    page = html(body, MAX_LINKS=10)
    assert (len(page.outlinks), page.metadata["parse.truncated"]) == (10, ["links"])
    monkeypatch.setattr(nesting, "MAX_TAGS", 2000)
    page = html(body)
    assert (len(page.outlinks), page.metadata["parse.truncated"]) == (1000, ["tags"])
