import re
from datetime import datetime

from scrapy_stormlike.parsing.charset import charset_of, decode
from scrapy_stormlike.parsing.language import detect
from scrapy_stormlike.utils.urls import normalize
from tests.parsing.helpers import samples, urls

SUPERSETS = {"shift_jis": "cp932", "tis-620": "cp874", "tis_620": "cp874"}


def squeezed(text):
    return "".join(text.split())


def test_html_phrases_and_charsets(parse):
    for row, body in samples("html"):
        page = parse(body, row["url"])
        assert page.kind == "html" and page.title, row["file"]
        assert [p for p in row["phrases"] if squeezed(p) not in squeezed(page.text)] == []
        charset = page.metadata["parse.Content-Encoding"][0]
        assert decode(body, charset) == decode(body, row["charset"]), row["file"]


def test_languages(parse):
    rows = [(row["lang"], parse(body).text) for row, body in samples("html") if row["lang"]]
    for threshold in (None, 0.5):
        wrong = [lang for lang, text in rows if detect(text, threshold)[:1] != [lang]]
        assert len(wrong) <= 0.04 * len(rows), wrong


def test_undeclared_charsets():
    rows, wrong = samples("charsets"), []
    for row, body in rows:
        body = re.sub(rb"(?i)(encoding|charset)\s*=\s*[\"']?[\w-]+[\"']?", b"", body)
        charset = charset_of(body, "", 32_768)
        right = {row["charset"], SUPERSETS.get(row["charset"], row["charset"])}
        if decode(body, charset) not in {decode(body, codec) for codec in right}:
            wrong.append((row["file"], charset))
    assert len(wrong) <= 0.04 * len(rows), wrong


def test_sitemaps(parse):
    for row, body in samples("sitemaps"):
        page = parse(body, row["url"], row["content_type"], {"isSitemap": ["true"]})
        assert urls(page) == [normalize(url) for url in row["urls"]], row["file"]
        marks = {link.metadata["isSitemap"][0] for link in page.outlinks}
        assert marks == {"true" if row["format"] == "index" else "false"}
        if row["format"] in {"urlset", "index"}:
            assert urls(parse(body, row["url"], row["content_type"])) == urls(page), row["file"]


def test_feeds(parse):
    for row, body in samples("feeds"):
        page = parse(body)
        assert page.kind == "feed", row["file"]
        assert urls(page) == [normalize(entry["link"]) for entry in row["entries"]], row["file"]
        for link, entry in zip(page.outlinks, row["entries"], strict=True):
            assert link.metadata.get("feed.title", [""]) == [
                " ".join((entry["title"] or "").split())
            ]
            if entry["published"]:
                found = datetime.fromisoformat(link.metadata["feed.publishedDate"][0])
                assert found == datetime.fromisoformat(entry["published"]), row["file"]


def test_documents_are_told_by_their_bytes_alone(parse):
    for row, body in samples("documents"):
        page = parse(body, "http://a.test/get.php", "application/octet-stream")
        assert (page.kind, page.content_type) == ("document", row["mime"])
        assert [p for p in row["phrases"] if p not in " ".join(page.text.split())] == []
        if row["file"].endswith("testWORD.doc"):
            assert page.title == "Sample Word Document"
            assert "http://tika.apache.org/" in urls(page)
