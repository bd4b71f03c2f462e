import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scrapy_stormlike.errors import ParseError
from scrapy_stormlike.parsing import Parser, documents
from scrapy_stormlike.parsing.workers import Workers
from tests.parsing.helpers import ENTITY_BOMB, pdf, urls, zipped
from tests.support.project import wait_for

LINK = "http://b.test/x"
DUBLIN_CORE = '<m xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>Title</dc:title>{}</m>'
linux = pytest.mark.skipif(sys.platform != "linux", reason="a Linux feature")


def opendocument(body, kind="text", prolog=""):
    content = (
        f'{prolog}<c xmlns="urn:oasis:names:tc:opendocument:xmlns:text:1.0" '
        f'xmlns:x="http://www.w3.org/1999/xlink"><body>{body}</body></c>'
    )
    mimetype = f"application/vnd.oasis.opendocument.{kind}"
    return zipped({"mimetype": mimetype, "content.xml": content, "meta.xml": DUBLIN_CORE})


FILES = {
    "pdf": pdf("one cafe", "Title", LINK),
    "ods": opendocument(f'<p>one</p><p><a x:href="{LINK}">caf</a>é</p>', "spreadsheet"),
    "rtf": rb"{\rtf1\ansi\ansicpg1252{\info{\title Title}}one caf\'e9 "
    rb'{\field{\*\fldinst{HYPERLINK "http://b.test/x"}}{\fldrslt{x}}}}',
    "epub": zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<c><rootfile full-path="o/p.opf"/></c>',
            "o/p.opf": DUBLIN_CORE.format('<item id="1" href="a%20b"/><itemref idref="1"/>'),
            "o/a b": f'<html><title/><p>one</p><a href="{LINK}">café</a><a href="next"/>',
        }
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_text_title_and_links(parse, name):
    page = parse(FILES[name])
    assert " ".join(page.text.split()).startswith("one caf")
    assert (page.kind, page.title, urls(page)) == ("document", "Title", [LINK])
    assert page.metadata["parse.title"] == page.metadata["parse.dc:title"] == ["Title"]
    assert page.dom.findtext(".//title") == "Title"


def test_plain_text(parse):
    page = parse(f"é\0 <b>\nSee {LINK}.".encode("latin-1"), type="text/plain; charset=latin-1")
    assert (page.text, urls(page)) == (f"é <b>\nSee {LINK}.", [LINK])
    assert parse(LINK, robots=["nofollow"]).outlinks == []


def test_attachments(parse):
    body = pdf("outer", attachment="inner")
    assert parse(body).text == "outer"
    assert parse(body, DOCUMENT_EMBEDDED=True).text == "outer\ninner"


def test_choosing_types(parse):
    assert parse(FILES["pdf"], PARSE_DOCUMENTS=False).kind == "other"
    assert parse(FILES["pdf"], DOCUMENT_TYPES=["text/.*", "pdf"]).kind == "other"
    assert parse("words", DOCUMENT_TYPES=["text/.*", "pdf"]).kind == "document"


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (b"%PDF-1.4 rubbish", {}, "Failed to load"),
        (FILES["pdf"], {"meta": {"http.trimmed": ["true"]}}, "content limit"),
        (FILES["pdf"], {"DOCUMENT_MAX_SIZE": 100}, "larger than STORMLIKE_DOCUMENT_MAX_SIZE"),
        (opendocument(" " * 2_000_000), {"DOCUMENT_MAX_SIZE": 1_000_000}, "once unzipped"),
        (opendocument("<p>" * 100_000 + "</p>" * 100_000), {}, "depth"),
        (opendocument("<p a='&e10;'/>", prolog=ENTITY_BOMB), {}, "(?i)entity"),
    ],
    ids=["damaged", "trimmed", "large", "zip bomb", "deep", "entity bomb"],
)
def test_refusals(parse, body, options, message):
    with pytest.raises(ParseError, match=message) as caught:
        parse(body, **options)
    assert caught.value.source == "document parsing"


def test_a_missing_reader_is_named_and_logged_once(parse, monkeypatch, caplog, request):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    documents._missing.cache_clear()
    request.addfinalizer(documents._missing.cache_clear)
    for _ in range(2):
        with pytest.raises(ParseError, match="pip install pypdfium2"):
            parse(FILES["pdf"])
    assert len(caplog.records) == 1


def test_the_event_loop_goes_on_meanwhile():
    async def main():
        parser = Parser({})
        reading = asyncio.gather(*(parser.parse_async(LINK, pdf(n)) for n in range(5)))
        turns = 0
        while not reading.done():
            turns += 1
            await asyncio.sleep(0.001)
        parser.close()
        return turns, [page.text for page in reading.result()]

    turns, texts = asyncio.run(main())
    assert turns > 5 and texts == list("01234")


@pytest.mark.parametrize(
    ("fault", "timeout", "message"),
    [
        (b"while True: pass", 0.3, "not read within STORMLIKE_DOCUMENT_TIMEOUT"),
        (b"import os; os.abort()", 60, "crashed"),
        pytest.param(b"bytearray(2**31)", 60, "needs more than .*_MAX_MEMORY", marks=linux),
    ],
)
def test_a_fault_costs_only_its_file(fault, timeout, message):
    workers = Workers({"STORMLIKE_DOCUMENT_TIMEOUT": timeout, "STORMLIKE_DOCUMENT_WORKERS": 1})
    with pytest.raises(ParseError, match=message):
        workers.call("stage", "builtins:exec", fault)
    workers._timeout = 60
    pid = workers.call("stage", "builtins:eval", b"print('noise') or __import__('os').getpid()")
    workers.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@linux
def test_a_hung_worker_dies_with_a_killed_crawler(tmp_path):
    note = tmp_path / "pid"
    hang = f"import os; open({str(note)!r}, 'w').write(str(os.getpid()))\nwhile True: pass"
    script = (
        "from scrapy_stormlike.parsing.workers import Workers\n"
        f"Workers({{'STORMLIKE_DOCUMENT_TIMEOUT': 120}}).call('', 'builtins:exec', {hang.encode()})"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as crawler:
        try:
            stat = Path("/proc", wait_for(lambda: note.exists() and note.read_text()), "stat")
        finally:
            crawler.kill()

    def is_gone():
        try:
            return ") Z " in stat.read_text()
        except OSError:
            return True

    assert wait_for(is_gone)
