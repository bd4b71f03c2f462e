import gzip
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.core.policy.addresses import is_public
from scrapy_stormlike.core.policy.bodies import decode, decode_checked, is_document
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings import fetching, resources
from scrapy_stormlike.settings.proxies import Proxy, read_proxies, rotate

PRIVATE = """
127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.9 100.64.0.1 224.0.0.1
:: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::
"""
CODINGS = {
    b"gzip": gzip.compress,
    b"deflate": zlib.compress,
    b"DEFLATE": lambda data: zlib.compress(data, wbits=-15),
    b"br": lambda data: brotli.compress(data, quality=1),
    b"br, gzip": lambda data: gzip.compress(brotli.compress(data, quality=1)),
}


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.0.9",
        "100.64.0.1",
        "224.0.0.1",
        "::",
        "::1",
        "fe80::1",
        "fc00::1",
        "fec0::1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_private_addresses(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.1.2.3", "2a00::1", "::ffff:93.1.2.3", "64:ff9b::5d01:203"])
def test_public_addresses(address):
    assert is_public(address)


@given(st.sampled_from(list(CODINGS)), st.binary(min_size=1), st.integers(1, 3000))
def test_decoding_gives_the_body_or_a_start_of_it(coding, piece, times):
    body = piece * times
    encoded = CODINGS[coding](body)
    assert decode(encoded, coding, len(body) + 100) == body
    assert body.startswith(decode(encoded[: len(encoded) // 2], coding, len(body)) or b"")


@pytest.mark.parametrize("coding", CODINGS)
def test_decoding_stops_soon_after_the_limit(coding):
    assert 1000 < len(decode(CODINGS[coding](bytes(20_000_000)), coding, 1000)) < 300_000


def test_gzip_members_trailing_junk_and_unknown_codings():
    assert decode(gzip.compress(b"a") + gzip.compress(b"b") + b"junk", b"gzip", 9) == b"ab"
    assert decode(b"plain", b"gzip", 9) is None
    assert decode(b"plain", b"other", 9) is None


@pytest.mark.parametrize(
    ("content_type", "start", "expected"),
    [
        (b"text/html", b"%PDF-1.7", True),
        (b"text/plain", b'<?xml version="1.0"?>\n<urlset xmlns="x">', True),
        (b"application/gzip", gzip.compress(b"<sitemapindex>"), True),
        (b"text/plain", b"http://a.test/1\r\nhttp://a.test/2", True),
        (b"application/msword", b"", True),
        (b"text/html", b"<html><body><urlset>", False),
        (b"application/gzip", gzip.compress(b"a tarball"), False),
    ],
    ids=range(7),
)
def test_documents_are_recognised(content_type, start, expected):
    assert is_document(content_type, start) is expected


def test_a_proxy_file_as_people_save_it():
    clean = "http://u:p%40@a.test:1\nsocks5://b.test:2\n"
    saved = "# ours\r\n\r\n  HTTP://u:p%40@A.test:1/ \r\n// old\r\nSOCKS5://b.test:2"
    proxies = read_proxies(resources.decode(saved.encode("utf-8-sig"), "f"), "f")
    assert proxies == read_proxies(clean, "f")
    assert proxies == [Proxy("http://a.test:1", "Basic dTpwQA=="), Proxy("socks5://b.test:2", None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# none", "lists no proxy"),
        ("a.test:1\nhttp://u:hunter2/x@a.test:1", "f, line 2: bad host"),
    ],
)
def test_a_bad_proxy_file(content, message):
    with pytest.raises(ConfigError, match=message) as error:
        read_proxies(content, "f")
    assert "hunter2" not in str(error.value)


def test_random_rotation_uses_every_proxy():
    rotation = rotate(["a", "b"], "random")
    assert {next(rotation) for _ in range(200)} == {"a", "b"}


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        (fetching.AUTH, {"a.test": {"username": "u", "password": "hunter2"}}, "a.test: the keys"),
        (fetching.AUTH, {"a.test": {"password": "hunter2"}}, "needs a user"),
        (fetching.AUTH, {"a.test/admin": {"user": "u", "password": "hunter2"}}, "not a host"),
        (fetching.AUTH, {"u:hunter2@a.test": {}}, "user name"),
        (fetching.AUTH, {"a.test": {"headers": {"Key": "hunter2\n"}}}, "line break"),
        (fetching.AUTH, '{"a.test": {"password": hunter2}}', "Expecting value"),
        (fetching.PROXIES, "ftp://u:hunter2@a.test", "scheme"),
        (fetching.ROBOTS_AGENTS, ["bot/1.0"], "without version"),
        (fetching.CONTENT_LIMIT, "big", "number of bytes"),
    ],
)
def test_wrong_settings_are_explained_without_secrets(setting, value, message):
    with pytest.raises(ConfigError, match=message) as error:
        setting({setting.full_name: value})
    assert setting.full_name in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("coding", CODINGS)
def test_a_body_that_breaks_off_is_told_from_a_whole_one(coding):
    text = b"".join(b"Disallow: /%d\n" % n for n in range(20_000))
    packed = CODINGS[coding](text)
    assert decode_checked(packed, coding, 1e9) == (text, False)
    assert decode_checked(packed[:-3], coding, 1e9)[1]
    assert decode_checked(b"", coding, 1e9) == (b"", False)


def test_padding_after_gzip_is_no_damage():
    assert decode_checked(gzip.compress(b"a") * 2 + b"\r\n", b"gzip", 9) == (b"aa", False)
