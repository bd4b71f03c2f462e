import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.downloadermiddlewares.metadatacookies import MetadataJar


def kept(url, *received, held=()):
    jar = MetadataJar(list(held), url)
    jar.receive(list(received))
    return jar.values()


def sent(held, url):
    return "; ".join(MetadataJar(held, url).pairs())


@pytest.mark.parametrize(
    ("cookie", "url", "is_sent"),
    [
        ("a=1", "http://www.a.com/x", True),
        ("a=1", "http://sub.www.a.com/", False),
        ("a=1", "http://b.com/", False),
        ("a=1; Domain=.A.com", "http://shop.a.com/", True),
        ("a=1; Domain=a.com", "http://nota.com/", False),
        ("a=1; Domain=com", "http://b.com/", False),
        ("a=1; Domain=b.com", "http://b.com/", False),
        ("a=1; Host=b.com", "http://b.com/", False),
        ("a=1; Path=/shop", "http://www.a.com/shop/x", True),
        ("a=1; Path=/shop", "http://www.a.com/shopping", False),
        ("a=1; Secure", "http://www.a.com/", False),
        ("a=1; Secure", "https://www.a.com/", True),
        ("a=1; Max-Age=50", "http://www.a.com/", False),
        ("a=1; Max-Age=500; Expires=Thu, 01 Jan 1970 00:00:01 GMT", "http://www.a.com/", True),
        ("a=1; Expires=Wed, 01-Jan-2020 00:00:00 GMT", "http://www.a.com/", False),
        ("no equals sign", "http://www.a.com/", False),
    ],
)
def test_a_cookie_that_is_passed_on(cookie, url, is_sent, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    held = kept("http://www.a.com/", cookie)
    monkeypatch.setattr(time, "time", lambda: 1_800_000_100)
    assert bool(sent(MetadataJar(held, "http://b.com/").values(), url)) is is_sent


def test_paths_are_as_in_rfc_6265():
    held = kept("http://a.com/shop/cart", "wide=1; Path=/", "here=2")
    assert sent(held, "http://a.com/") == "wide=1"
    assert sent(held, "http://a.com/shop/x") == "here=2; wide=1"


@pytest.mark.parametrize("path", ["Path=cart", "path = ./", "Path="])
def test_a_relative_path_stands_for_the_pages_folder(path):
    held = kept("http://a.com/shop/cart", f"a=1; {path}; HttpOnly")
    assert (sent(held, "http://a.com/shop/x"), sent(held, "http://a.com/")) == ("a=1", "")


def test_a_cookie_is_replaced_and_deleted():
    held = kept("http://a.com/", "a=1", "b=1", "c=1; Domain=a.com")
    held = kept("http://a.com/", "a=2", "b=; Max-Age=0", "c=2; Domain=.A.com", held=held)
    assert sent(held, "http://a.com/") == "a=2; c=2"


@pytest.mark.parametrize("host", ["localhost:81", "127.0.0.1:81", "[::1]:81", "me.github.io"])
def test_hosts_of_every_kind_keep_their_cookies_to_themselves(host):
    held = kept(f"http://{host}/", 'a="x y"', "b=1; Domain=github.io")
    assert sent(held, f"http://{host}/x") == 'a="x y"'
    assert sent(held, "http://you.github.io/") == ""


def test_values_stored_by_the_first_release_are_sent():
    held = ["a=1; HttpOnly; Host=a.com", "b=2; Host=localhost"]
    assert sent(held, "http://a.com/x/y") == "a=1"
    assert sent(held, "http://localhost/") == "b=2"


@given(st.text(), st.sampled_from(["", "; Expires=", "; Max-Age=", "; Domain="]), st.text())
def test_any_cookie_stays_one_line(value, attribute, more):
    assert not {"\r", "\n"} & set("".join(kept("http://a.test/", f"a={value}{attribute}{more}")))
