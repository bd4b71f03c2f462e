import gzip
import tracemalloc
from datetime import UTC, datetime, timedelta
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ParseError
from scrapy_stormlike.parsing import xml
from scrapy_stormlike.parsing.dates import epoch_ms
from scrapy_stormlike.parsing.mime import root_element
from tests.parsing.helpers import ENTITY_BOMB, urls

A = "http://a.test/"
WRITTEN = [
    "?a=1&b=2&copy=3",
    "caf&eacute;-x",
    "?c=1&amp;d=2",
    "<![CDATA[?e&amp;f]]>",
    "?g&#38;h&i;",
]
MEANT = [A + end for end in ["?a=1&b=2&copy=3", "caf%C3%A9-x", "?c=1&d=2", "?e&amp;f", "?g&h&i;"]]


def urlset(*entries):
    return "<urlset>" + "".join(f"<url>{entry}</url>" for entry in entries) + "</urlset>"


def rss(*items):
    return "<rss><channel>" + "".join(f"<item>{item}</item>" for item in items) + "</channel></rss>"


@pytest.fixture(scope="session")
def sitemap(parse):
    return lambda body, **options: parse(body, meta={"isSitemap": ["true"]}, **options)


def test_bare_ampersands_and_html_entities_come_out_whole(parse):
    assert urls(parse(urlset(*(f"<loc>{A}{end}</loc>" for end in WRITTEN)))) == MEANT


def test_they_come_out_whole_from_feeds_too(parse):
    assert urls(parse(rss(*(f"<link>{A}{end}</link>" for end in WRITTEN[:3])))) == MEANT[:3]


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_gzip(parse, sitemap, codec, pack):
    page = parse(pack(("\n<?xml version='1.0'?>" + urlset("<loc>/é</loc>")).encode(codec)))
    assert (page.kind, urls(page), page.metadata["isSitemap"]) == (
        "sitemap",
        [A + "%C3%A9"],
        ["true"],
    )
    text = f"{A}1\r\n\r\n# note\r\n  {A}2 \r{A}3"
    assert urls(sitemap(pack(text.encode(codec)))) == [A + "1", A + "2", A + "3"]


def test_sniffing_yields_to_marks_and_settings(parse):
    body = urlset("<loc>/1</loc>")
    assert parse(body, meta={"isSitemap": ["false"]}).kind == "other"
    assert parse(body, SITEMAP_SNIFF=False).kind == "other"
    assert "isSitemap" not in parse("<html>http://www.sitemaps.org/schemas/sitemap/0.9").metadata


def test_damaged_sitemaps(sitemap):
    body = urlset(*(f"<loc>/{n}</loc>" for n in range(1000)))
    assert len(urls(sitemap("<b>Warning</b>: x < 1\n" + body))) == 1000
    assert urls(sitemap(body[: body.index("/11<") + 2]))[-1] == A + "10"
    assert 100 < len(urls(sitemap(gzip.compress(body.encode())[:1000]))) < 1000
    assert urls(sitemap("")) == urls(sitemap(urlset("<loc/>", "<loc> </loc>"))) == []
    for wrong in ["<?xml version='1.0'?><error/>", "Not found"]:
        with pytest.raises(ParseError, match=r"sitemap parsing: .*lists no URLs"):
            sitemap(wrong)


def test_a_gzip_file_in_parts_with_padding(parse):
    parts = ["<?xml version='1.0'?>", "", urlset("<loc>/1</loc>")]
    assert urls(parse(b"".join(gzip.compress(p.encode()) for p in parts) + bytes(9))) == [A + "1"]


def test_a_damaged_gzip_file_is_never_taken_for_whole(parse, sitemap):
    zipped = gzip.compress(urlset(*(f"<loc>/{n}</loc>" for n in range(5000))).encode())
    page = sitemap(zipped[:-8] + b"checksum")
    assert len(urls(page)) > 4000 and page.metadata["parse.truncated"] == ["damage"]
    rubbish = zipped[:10] + b"\xff" * 30
    assert parse(rubbish).kind == "other"
    with pytest.raises(ParseError, match=r"no entry .* damage"):
        sitemap(rubbish)


def test_comments_that_never_end_hide_the_root():
    assert root_element(b"<!--x>" * 10_000 + b"<urlset>") == ""


def test_dates(parse):
    recent = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    dates = ["2001-02-03T04:05:06+01:00", recent, "soon"]
    body = urlset(*(f"<lastmod>{d}</lastmod><loc>/{n}</loc>" for n, d in enumerate(dates)))
    page = parse(body)
    assert page.outlinks[0].metadata["sitemap.lastModified"] == ["2001-02-03T03:05:06.000Z"]
    assert page.new_outlinks(lambda urls: []) == page.outlinks[:2]
    assert urls(parse(body, SITEMAP_MAX_AGE="2h")) == [A + "1", A + "2"]
    same = ["2001", "2001-01", "2001-01-01", "2001-01-01t00:00z", "Mon, 01 Jan 2001 01:00:00 +0100"]
    assert {epoch_ms(date) for date in same} == {978_307_200_000}
    assert {epoch_ms(date) for date in ["", "0001-01-01", "9999-12-31T23:59-12:00"]} == {None}


def test_an_index_spreads_its_sitemaps(parse):
    entries = "".join(f"<s:sitemap><s:loc>/{n}</s:loc></s:sitemap>" for n in range(3))
    page = parse(f"<s:sitemapindex>{entries}</s:sitemapindex>", SITEMAP_DELAY="10m")
    delays = [link.metadata.get("scheduler.delay.mins") for link in page.outlinks]
    assert delays == [None, ["10"], ["20"]]


def test_extensions(parse):
    body = urlset(
        """<i:image><i:loc>/1.png</i:loc><i:title>One</i:title></i:image><loc>/page</loc>
        <image xmlns="i"><loc>/2.png</loc></image><x:link rel="alternate" hreflang='de' href="/de"/>
        <n:news><n:publication><n:name>Daily</n:name></n:publication><n:keywords>a, b</n:keywords>
        <n:publication_date>2001-01-01</n:publication_date></n:news><m:mobile/>
        <v:video><v:tag>x</v:tag><v:tag>y</v:tag><v:live>no</v:live>
        <v:price currency="EUR">2</v:price>
        <v:restriction relationship="deny">DE FR</v:restriction><v:uploader info="/u">U</v:uploader>
        </v:video>"""
    )
    (link,) = parse(body, SITEMAP_EXTENSIONS="image,NEWS,video,links,mobile").outlinks
    assert link.url == A + "page"
    assert link.metadata == {
        "isSitemap": ["false"],
        "IMAGE.loc": ["/1.png", "/2.png"],
        "IMAGE.title": ["One"],
        "LINKS.href": ["/de"],
        "LINKS.params.rel": ["alternate"],
        "LINKS.params.hreflang": ["de"],
        "NEWS.name": ["Daily"],
        "NEWS.keywords": ["a", "b"],
        "NEWS.publication_date": ["2001-01-01T00:00:00.000Z"],
        "VIDEO.tags": ["x", "y"],
        "VIDEO.is_live": ["false"],
        "VIDEO.prices": ["2 EUR"],
        "VIDEO.restricted_countries": ["DE", "FR"],
        "VIDEO.uploader": ["U"],
        "VIDEO.uploader_info": ["/u"],
    }
    assert [link.metadata for link in parse(body).outlinks] == [{"isSitemap": ["false"]}]


def test_a_full_sitemap(parse):
    body = urlset(*(f"<loc>{A}{n}</loc>" for n in range(50_000)))
    assert urls(parse(gzip.compress(body.encode(), 1))) == [f"{A}{n}" for n in range(50_000)]


@pytest.mark.parametrize("filling", [b" ", b"\0", b"<!--" + b"x" * 993 + b"-->"], ids=range(3))
def test_a_gzip_bomb_is_cut_in_little_memory(parse, filling):
    start = gzip.compress(b"<urlset><url><loc>/first</loc></url>")
    bomb = start + gzip.compress(filling * (1_000_000 // len(filling))) * 1000
    tracemalloc.start()
    page = parse(bomb, SITEMAP_MAX_SIZE=20_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (urls(page), page.metadata["parse.truncated"]) == ([A + "first"], ["size"])
    assert peak < 10_000_000


def test_entity_bombs_are_not_expanded(parse):
    assert urls(parse(ENTITY_BOMB + urlset("<loc>/&e10;</loc>"))) == [A + "&e10;"]
    (link,) = parse(ENTITY_BOMB + rss(f"<link>{A}</link><title>&e10;</title>")).outlinks
    assert link.metadata["feed.title"] == ["&e10;"]


def test_deep_nesting(parse):
    deep = "<x>" * 100_000 + "</x>" * 100_000
    assert urls(parse(urlset(deep, "<loc>/1</loc>"))) == [A + "1"]
    with pytest.raises(ParseError, match=r"feed parsing: .* nested more than 5000 deep"):
        parse(rss(f"<link>{A}1</link>", deep))


@given(st.lists(st.text()), st.integers(1, 9))
def test_text_survives_escaping_and_any_split(texts, size):
    document = "".join(f"<!-- <a> --><a b='c'>{escape(text)}<![CDATA[<]]></a>" for text in texts)
    pieces = [document[start : start + size] for start in range(0, len(document), size)]
    found = [tag.text_before for tag in xml.tags(pieces) if tag.closing]
    assert found == [text + "<" for text in texts]


@given(st.lists(st.sampled_from([*"<>/&;! x", "<loc>", "</loc>", "<url>", "<![CDATA[", "<news>"])))
def test_any_markup_gives_only_web_links(parse, pieces):
    page = parse("<urlset><loc>/1</loc>" + "".join(pieces))
    assert urls(page)[0] == A + "1" and all(url.startswith("http://") for url in urls(page))


def test_links_of_a_feed_are_resolved_against_xml_base(parse):
    feed = """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="/blog/">
        <entry xml:base="2031/"><link href="post"/></entry><entry><link href="next"/></entry>
        <entry><link xml:base="//b.test/c/" href="d"/></entry></feed>"""
    found = urls(parse(feed, "http://a.test/two/feed"))
    assert found == ["http://a.test/blog/2031/post", "http://a.test/blog/next", "http://b.test/c/d"]


def test_feed_metadata(parse):
    body = rss(
        "<link>/1</link><title> A\n&amp; B </title><description>D&#0;</description>"
        "<pubDate>Mon, 01 Jan 2001 01:00:00 +0100</pubDate>",
        f"<guid isPermaLink='false'>{A}2</guid>",
        "<guid>17</guid>",
    )
    page = parse(body)
    assert (page.kind, page.metadata["isFeed"], urls(page)) == (
        "feed",
        ["true"],
        [A + "1", A + "2"],
    )
    assert page.outlinks[0].metadata == {
        "feed.title": ["A & B"],
        "feed.description": ["D\ufffd"],
        "feed.publishedDate": ["2001-01-01T00:00:00.000Z"],
    }
    assert urls(parse(body, FEED_MAX_AGE="1d")) == [A + "2"]
    assert parse(body, FEED_SNIFF=False).kind == "other"
    with pytest.raises(ParseError, match="feed parsing: it is neither RSS nor Atom"):
        parse("<?xml version='1.0'?><error/>", meta={"isFeed": ["true"]})
