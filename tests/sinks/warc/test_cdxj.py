import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.sinks.warc.cdxj import surt
from scrapy_stormlike.sinks.warc.exchanges import target_uri
from tests.sinks.warc.builders import records, series
from tests.support import archives
from tests.support.pywb import index_by, pywb  # noqa: F401

URLS = [
    "http://example.org",
    "https://www.Example.org:443/A/b/?Z=1&a=2&a-b&a",
    "http://www2.shop.example.org.:8080//a/./b/../c//",
    "http://example.org/caf%C3%A9/%7e%2f%2541%20x%23?q=%26%3D+%25",
    "http://example.org/100%?",
    "http://example.org/../a|b[1]",
    "http://example.org/?b=1&PHPSESSID=0123456789abcdef0123456789abcdef&a=2",
    "http://example.org/s?a=1&jsessionid=0123456789abcdef0123456789abcdef",
    "http://example.org/(S(4hqa0555fwsecu455xqckv45))/page.aspx",
    "http://xn--bcher-kva.example/",
    "http://127.0.0.2:8000/a",
    "http://[::1]:8000/a",
]


@pytest.mark.slow
def test_the_index_is_the_one_pywb_would_make(tmp_path, pywb):  # noqa: F811
    series(tmp_path).write([records(url) for url in URLS], close=True)
    [path] = archives.files(tmp_path)
    theirs = (line.split(" ", 2) for line in index_by(pywb, path))
    assert archives.index_of(path) == [(key, at, json.loads(rest)) for key, at, rest in theirs]


def test_other_methods_do_not_stand_for_the_page(tmp_path):
    groups = [records(method="HEAD"), records(), records("http://example.org/?z", method="POST")]
    series(tmp_path).write(groups, close=True)
    assert [key for key, *_ in archives.index_of(*archives.files(tmp_path))] == [
        "org,example)/",
        "org,example)/?__wb_method=head",
        "org,example)/?__wb_method=post&z",
    ]


@given(st.text(st.sampled_from("%/?&=.:[]#20aA é\n")))
def test_any_key_is_one_word(text):
    assert len(surt(target_uri("http://" + text)).split()) == 1
