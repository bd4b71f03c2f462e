import codecs
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ParseError
from tests.parsing.helpers import zipped

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. " * 5


@pytest.mark.parametrize(
    ("path", "header", "body", "content_type", "kind"),
    [
        ("a.php", None, "<!-- c --><div>x", "text/html", "html"),
        ("a.php", "text/html", "Warning: x<br>", "text/html", "html"),
        ("a.asp", "application/x-httpd-php", "\ufeff\n<!DOCTYPE HTML>", "text/html", "html"),
        ("a.pdf", "application/pdf", "<html>gone", "text/html", "html"),
        ("a.jpg", "TEXT/HTML;x", "BMW <b>cars</b>", "text/html", "html"),
        ("a", "text/html", "", "text/html", "html"),
        ("a", "text/html", "<?xml version='1.0'?><html>", "text/html", "html"),
        ("a", "text/xml", "<?xml version='1.0'?><html>", "application/xhtml+xml", "html"),
        ("a", None, "<html>".encode("utf-16"), "text/html", "html"),
        ("a.html", "text/html", PNG, "image/png", "other"),
        ("a", "text/html", bytes(range(32)), "application/octet-stream", "other"),
        ("a", "application/json", '{"a": "<html>"}', "application/json", "other"),
        ("a.css", "application/octet-stream", "a {}", "text/css", "other"),
        ("a", "text/xml", "<data/>", "text/xml", "other"),
        ("a", None, "<svg></svg>", "image/svg+xml", "other"),
        ("a", None, zipped({"a": "b"}), "application/zip", "other"),
        ("a", None, gzip.compress(b"words"), "application/gzip", "other"),
        ("a.php", None, "words", "text/plain", "document"),
        ("a.md", "text/markdown", "<p align=center>logo</p>\n# Title", "text/markdown", "document"),
        ("a", "text/html", "<rss><channel/></rss>", "application/rss+xml", "feed"),
        ("a", "text/html", "<urlset/>", "application/xml", "sitemap"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_types(parse, path, header, body, content_type, kind):
    page = parse(body, f"http://a.test/{path}", header)
    assert (page.content_type, page.kind) == (content_type, kind)
    assert page.metadata["parse.Content-Type"] == [content_type]


def test_without_detection_the_header_decides(parse):
    assert parse("<html>", type="image/png", DETECT_MIME=False).kind == "other"
    assert parse("words", DETECT_MIME=False).kind == "html"


def test_unparsed_types(parse):
    page = parse(PNG, robots=["noindex"])
    assert (page.text, page.outlinks, page.tree, page.dom) == ("", [], None, None)
    assert page.metadata["robots.noIndex"] == ["true"]
    with pytest.raises(ParseError, match="content-type checking: image/png"):
        parse(PNG, UNPARSED_IS_ERROR=True)


@pytest.mark.parametrize(
    ("header", "head", "bom", "codec"),
    [
        ("koi8-r", "<meta charset=cp1251>", b"", "koi8-r"),
        ("nonsense", "<meta charset=koi8-r>", b"", "koi8-r"),
        ("", f"<!--{' ' * 5000}--><meta charset=iso-8859-5>", b"", "iso-8859-5"),
        ("", "<meta charset=utf-16>", b"", "utf-8"),
        ("koi8-r", "", codecs.BOM_UTF8, "utf-8"),
        ("utf-8", "", codecs.BOM_UTF16_BE, "utf-16-be"),
        ("utf-8", "<meta charset=cp1251>", b"", "cp1251"),
        ("", f"<script>{'x' * 50_000}</script>", b"", "cp1251"),
    ],
    ids=range(8),
)
def test_charsets(parse, header, head, bom, codec):
    body = bom + f"<html>{head}<p>{RUSSIAN}".encode(codec)
    assert parse(body, type=f"text/html; charset={header}").text == RUSSIAN.strip()


def test_a_stray_byte_does_not_spoil_utf8(parse):
    assert parse("<html>café déjà ".encode() + b"\xff!").text == "café déjà \ufffd!"


@given(st.sampled_from([b"", b"PK\3\4", b"\x1f\x8b", b"\xff\xfe", b"<?xml?>"]), st.binary())
def test_any_bytes_get_a_type(parse, start, rest):
    assert "/" in parse(start + rest).content_type
