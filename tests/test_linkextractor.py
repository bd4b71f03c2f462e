import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scrapy.http import HtmlResponse, XmlResponse
from scrapy.linkextractors import LinkExtractor as Stock

from scrapy_stormlike import LinkExtractor
from scrapy_stormlike.core.runtime import current_links
from tests.parsing.helpers import samples

OPTIONS = [
    {},
    {"unique": False, "strip": False, "deny_extensions": ()},
    {"canonicalize": True, "restrict_text": "e"},
    {"allow": r"\d", "deny": ["tag", "/2"], "deny_domains": "twitter.com"},
    {"restrict_css": ["p", "li"], "restrict_xpaths": "//footer", "restrict_text": "[A-Z1]"},
    {"tags": ("img", "link", "a"), "attrs": ("src", "href"), "deny_extensions": "css"},
    {"process_value": lambda url: None if "1" in url else url[-9:], "allow_domains": "a.test"},
]


def assert_same(response, **options):
    assert LinkExtractor(**options).extract_links(response) == Stock(**options).extract_links(
        response
    )


def test_the_same_links_as_scrapy_on_real_pages():
    for number, (row, body) in enumerate(samples("html")):
        response = HtmlResponse(row["url"], body=body)
        assert_same(response)
        assert_same(response, **OPTIONS[1 + number % (len(OPTIONS) - 1)])


STARTS = ["", "", "/", "//", "../", "./", "../../", "http://a.test/", "https://B.test:443", "ftp:"]
PARTS = [*"ae1//.?#%;:=& \n\\é|['", "..", "%2e", "%41", ".pdf", ".PDF", "?b=1&a", "#e"]
HREFS = st.builds(
    lambda start, parts: start + "".join(parts),
    st.sampled_from(STARTS),
    st.lists(st.sampled_from(PARTS), max_size=5),
)
BASES = ["http://a.test/x/y.html?q=1#f", "http://a.test", "https://a.test:443/x/", "http://1/a/b"]
BASES += ["http://a.test/x//y/../z;p", "http://u@a.test/é/", "file:///x/y"]


@settings(max_examples=150)
@given(
    st.lists(HREFS, min_size=8, max_size=8),
    st.sampled_from(BASES),
    st.sampled_from(["", "", '<base href="../b/">', '<base href="https://c.test/d/e">']),
    st.sampled_from(["utf-8", "cp1252", "utf-16"]),
    st.sampled_from(OPTIONS),
)
def test_the_same_links_as_scrapy_on_odd_hrefs(hrefs, url, base, encoding, options):
    body = base + "".join(
        f'<p><a rel="{"nofollow" * (n % 2)}" href="{html.escape(href)}">{"ex"[n % 2]}<b>{n}</b></a>'
        for n, href in enumerate(hrefs + hrefs[:3])
    )
    assert_same(HtmlResponse(url, body=body, encoding=encoding), **options)


@pytest.mark.parametrize("tags", ["a", (), "*", "atom:link"])
def test_tags(tags):
    body = b'<r xmlns="http://www.w3.org/1999/xhtml"><a href="1"/><i href="2"/><!-- c --></r>'
    assert_same(XmlResponse("http://a.test/", body=body), tags=tags)
    assert_same(HtmlResponse("http://a.test/", body=body + b"<atom:link href=3>"), tags=tags)


class Picky(LinkExtractor):
    def _link_allowed(self, link):
        return link.text != "3"


def test_known_links_are_skipped_unless_asked_for(request):
    body = b"<a href=1>1</a><a href=2?b&a>2</a><a href=3>3</a>"
    response = HtmlResponse("http://a.test/", body=body)
    token = current_links.set({"http://a.test/1", "http://a.test/2?a=&b="})
    request.addfinalizer(lambda: current_links.reset(token))

    def texts(extractor):
        return "".join(link.text for link in extractor.extract_links(response))

    assert texts(LinkExtractor()) == "23"
    assert texts(LinkExtractor(canonicalize=True)) == "3"
    assert texts(LinkExtractor(skip_known=False)) == "123"
    assert texts(Picky()) == "2"
