import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request
from w3lib.url import canonicalize_url

from scrapy_stormlike.utils.urls import (
    canonical,
    domain_of,
    host_of,
    normalize,
    redact,
    resolve,
    url_key,
)

tails = st.text("ab./~_-%7eF?&=#|[]{} é;:", max_size=12)


@given(st.sampled_from(["", ":80", ":8080", ":0", ":00080"]), tails)
def test_rows_and_requests_share_keys(port, tail):
    url = f"https://example.org{port}/{tail}"
    sent = Request(url).url
    assert canonical(sent) == canonicalize_url(sent)
    assert url_key(url) == url_key(sent)


def test_normalising():
    assert normalize("HTTP://Bücher.example:80/a/../b c#d") == "http://xn--bcher-kva.example/b%20c"
    assert normalize("javascript:go()") is normalize("/relative") is None


def test_hosts_and_domains():
    assert [
        host_of(u) for u in ("http://a.b:1/", "http://u:p@A.b/", "http://[::1]/", "data:,")
    ] == ["a.b", "a.b", "::1", ""]
    assert [domain_of(h) for h in ("a.b.example.co.uk", "127.0.0.1", "a.test")] == [
        "example.co.uk",
        "127.0.0.1",
        "a.test",
    ]
    assert domain_of("me.github.io", private=True) == "me.github.io"


@pytest.mark.parametrize("password", ["secret", "my secret", "se@cret", "se/cret", "80secret"])
def test_passwords_are_hidden(password):
    assert redact(f"at mysql://me:{password}@db/x") == "at mysql://me:***@db/x"


@pytest.mark.parametrize("url", ["http://a:8080/@me", "http://[::1]:80/a@b", "https://a/b:c@d"])
def test_other_urls_are_left_alone(url):
    assert redact(url) == url


@given(
    st.lists(
        st.sampled_from(["a", "b-", "0", "010", "0x1", "255", "256", "19", "xn--a"]), max_size=5
    ),
    st.sampled_from(["", ":80", ":443", ":8080", ":59999", ":65536", ":080"]),
    tails,
)
def test_the_short_cut_agrees_with_a_browser(labels, port, tail):
    url = f"http://{'.'.join(labels)}{port}/{tail}"
    assert normalize(url) == resolve(url, url)
