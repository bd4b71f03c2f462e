"""Passing a default limit is a failure that costs no document. A chosen limit trims."""

import gzip
import json
import time

import pytest

from scrapy_stormlike.sinks.indexers import open_indexer
from tests.parsing.helpers import pdf
from tests.support.chromium import chromium, scripted  # noqa: F401
from tests.support.web import Reply, page

SPIDERS = """
from scrapy_stormlike import Document
from scrapy_stormlike.settings import fetching, parsing

def lower(setting, default):
    object.__setattr__(setting, "default", default)

class Site(StormSpider):
    name = "site"
    start_urls = [{url!r}]

class Own(scrapy.Spider):
    name = "own"
    start_urls = [{url!r}]

    def parse(self, response):
        yield from response.follow_all(css="a[href^='/p']")
        yield Document.from_response(response)
"""
# The real ones take seconds and hundreds of megabytes to pass.
LOW_DEFAULTS = """
from scrapy_stormlike.parsing import feeds, nesting, sitemaps
lower(fetching.DOCUMENT_LIMIT, 100_000)
lower(parsing.MAX_LINKS, 20)
lower(parsing.TEXT_MAX_LENGTH, 5000)
lower(parsing.DOCUMENT_MAX_SIZE, 10_000)
nesting.MAX_TAGS, sitemaps.MAX_ENTRIES, feeds.MAX_SIZE = 2000, 3, 1000
"""


@pytest.fixture
def site(project, web):
    site = web.site({"/robots.txt": Reply("", 404)}, other=page(text="leaf"))
    project.spiders(SPIDERS.format(url=site.url()))
    project.configure(STORMLIKE_INDEX_URL="sqlite:///index.db")
    return site


def crawl(project, spider="site", **settings):
    return project.run("crawl", spider, "-o", "items.jsonl", code=None, **settings).log


def texts(project, site):
    with open_indexer(f"sqlite:///{project.folder}/index.db", {}) as index:
        return {d["url"].removeprefix(site.url("")): d.get("content") for d in index.scan()}


def failures(project, site):
    return {
        url.removeprefix(site.url("")): row["metadata"]["error.cause"][0]
        for url, row in project.export().items()
        if row["status"] == "ERROR"
    }


def unending(start, content_type="text/html", more=b" ", pause=0.05):
    def answer(hit):
        yield f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n\r\n{start}".encode()
        while True:
            yield more
            time.sleep(pause)

    return answer


def tagged(body):
    def answer(hit):
        unchanged = hit.headers.get("If-None-Match") == '"1"'
        return Reply("", 304) if unchanged else Reply(body, headers={"ETag": '"1"'})

    return answer


def sitemap(*paths):
    return "<urlset>" + "".join(f"<url><loc>{path}</loc></url>" for path in paths) + "</urlset>"


def feed(*paths):
    items = "".join(f"<item><link>{path}</link></item>" for path in paths)
    return f"<rss><channel>{items}</channel></rss>"


def xml(body):
    return Reply(body, headers={"Content-Type": "application/xml"})


def test_a_page_of_11_mb_is_read_to_its_end(project, site):
    site.pages["/"] = f"<html><p>{'ebb and flow ' * 900_000}<p>finis <a href=/last>.</a>"
    project.configure(STORMLIKE_INDEX_URL="")
    crawl(project)
    assert project.items()[0]["text"].endswith("flow finis .")
    assert site.paths() == ["/", "/last"]
    assert failures(project, site) == {}


def test_default_limits_fail_the_page_and_keep_its_document(project, site):
    def start(name):
        return f"<html><p>part <a href=/from-{name}>x</a>"

    cases = {
        "size": (start("size") + " " * 200_000, "size limit"),
        "zipped": (
            Reply(
                gzip.compress(start("zipped").encode() + b" " * 200_000),
                headers={"Content-Encoding": "gzip"},
            ),
            "size limit",
        ),
        "slow": (unending(start("slow")), "time limit"),
        "links": (start("links") + "".join(f"<a href=//x.test/{n}></a>" for n in range(20)), "link limit"),
        "tags": (start("tags") + "<br>" * 3000, "tag limit"),
        "text": (start("text") + "word " * 2000, "text limit"),
        "entries": (xml(sitemap("/from-entries", "/", "/", "/lost")), "sitemap entry limit"),
        "half-map": (xml(sitemap("/from-half-map", "/lost")[:-23]), "damaged file"),
        "feed": (xml(feed("/from-feed", *["/"] * 50, "/lost")), "size limit"),
        "half-feed": (xml(feed("/from-half-feed")[:-16]), "damaged file"),
    }  # fmt: skip
    unread = {
        "file": (pdf("part") + b" " * 20_000, "size limit"),
        "radio": (unending("", "audio/mpeg", bytes(40_000)), "stream without a length"),
    }
    paths = [f"/{name}" for name in cases | unread]
    long_link = "/long?" + "q" * 2100
    project.spiders(SPIDERS.format(url=site.url()) + LOW_DEFAULTS)
    project.configure(CONCURRENT_REQUESTS_PER_DOMAIN=4)
    site.pages |= {"/": page(*paths, long_link)} | dict.fromkeys(paths, page(text="whole"))
    crawl(project)

    site.pages |= {f"/{name}": answer for name, (answer, _) in (cases | unread).items()}
    (project.folder / "items.jsonl").unlink()
    project.command("requeue", "--all")
    crawl(project, DOWNLOAD_TIMEOUT=4)
    expected = {f"/{name}": cause for name, (_, cause) in (cases | unread).items()}
    assert failures(project, site) == expected | {long_link: "URL length limit"}
    indexed = texts(project, site)
    assert {indexed[path] for path in paths} == {"whole"}
    assert not [item for item in project.items() if "part" in item["text"]]
    assert set(site.paths()) == {"/", *paths, *(f"/from-{name}" for name in cases)}
    explained = project.command("explain", site.url("/links")).out
    assert "failed: link limit (it has more than 20 links, which is STORMLIKE_MAX" in explained


def test_what_gives_no_text_is_counted(project, site):
    site.pages |= {"/": page("/emptied", "/data", "/scan"), "/scan": pdf("")}
    site.pages["/data"] = Reply("{}", headers={"Content-Type": "application/json"})
    crawl(project)
    site.pages["/emptied"] = page()
    project.command("requeue", "--all")
    log = crawl(project)
    assert "'stormlike/skipped/empty page in place of a full one': 1" in log
    assert "'stormlike/skipped/type that is not parsed': 1" in log
    assert "'stormlike/cut/file without text': 1" in log
    assert texts(project, site)["/emptied"] == "leaf"


def test_a_failure_is_tried_again_once_a_limit_has_changed(project, site):
    project.spiders(SPIDERS.format(url=site.url()) + LOW_DEFAULTS)
    long_link = "/long?" + "q" * 2100
    site.pages |= {"/": page("/big", "/gone", long_link), "/gone": Reply("", 404)}
    site.pages["/big"] = tagged("<html>" + " " * 200_000 + "finis")
    crawl(project)
    site.hits.clear()
    crawl(project)
    assert site.paths() == []
    crawl(project, STORMLIKE_DOCUMENT_LIMIT=300_000, URLLENGTH_LIMIT=3000)
    assert sorted(site.paths()) == ["/big", long_link]
    assert texts(project, site)["/big"] == "finis"


def test_chosen_limits_trim_and_are_counted(project, site):
    site.pages |= {
        "/": page("/size", "/text", "/links"),
        "/size": tagged("<html>start" + " " * 2000 + "finis"),
        "/text": page(text="word " * 20),
        "/links": page("/1", "/2", "/3", "/lost"),
    }
    conf = project.write("conf.yaml", "config:\n  textextractor.skip.after: 19\n")
    log = crawl(project, STORMLIKE_CONTENT_LIMIT=1000, STORMLIKE_MAX_LINKS=3, STORMLIKE_CONF=conf)
    for cause in ("size", "text", "link"):
        assert f"'stormlike/cut/{cause} limit': 1" in log
    assert failures(project, site) == {} and "/lost" not in site.paths()
    indexed = texts(project, site)
    assert (indexed["/size"], indexed["/text"]) == ("start", "word word word word")
    report = json.loads(project.command("explain", site.url("/size"), "--json").out)
    assert report["cut"] == [
        "size limit (it has more than 1,000 bytes, which is the content limit)"
    ]

    project.command("requeue", "--all")
    crawl(project, STORMLIKE_CONF=conf)
    assert texts(project, site)["/size"] == "start finis"


def test_an_own_spider_gets_a_cut_document_but_the_index_does_not(project, site):
    project.spiders(SPIDERS.format(url=site.url()) + LOW_DEFAULTS)
    site.pages |= {"/": page("/p"), "/p": page(text="whole")}
    crawl(project, "own")
    site.pages["/p"] = page(text="word " * 2000)
    project.command("requeue", "--all")
    crawl(project, "own")
    cut = [item for item in project.items() if "parse.truncated" in item["metadata"]]
    assert [item["url"] for item in cut] == [site.url("/p")]
    assert (texts(project, site)["/p"], failures(project, site)) == ("whole", {"/p": "text limit"})


def test_more_items_than_can_be_tracked_are_a_failure(project, site):
    project.spiders(f"""
        from scrapy_stormlike.pipelines import changes
        changes.MAX_ITEMS = 4

        class Dump(scrapy.Spider):
            name = "dump"
            start_urls = [{site.url()!r}]

            def parse(self, response):
                yield from ({{"number": number}} for number in range(9))
    """)
    crawl(project, "dump")
    assert (len(project.items()), failures(project, site)) == (9, {"/": "item limit"})


@pytest.mark.browser
@pytest.mark.usefixtures("chromium")
def test_a_rendering_that_is_cut_short_is_a_failure(project, site):
    project.spiders(
        SPIDERS.format(url=site.url())
        + "from scrapy_stormlike.fetching.browser import rendering\nrendering._MOST_REQUESTS = 2"
    )
    site.pages |= {
        "/robots.txt": "User-agent: *\nDisallow: /forbidden",
        "/": page("/app", "/app-down", "/app-cut-off", "/app-whole"),
        "/app": scripted("for (n of '123') fetch('/data?' + n)"),
        "/app-down": scripted("document.write('part'); fetch('/down')"),
        "/app-cut-off": scripted("document.write('part'); fetch('/silent')"),
        "/app-whole": scripted("document.write('whole'); fetch('/forbidden')"),
        "/down": Reply("", 500),
        "/silent": lambda hit: iter(()),
    }
    crawl(project, STORMLIKE_BROWSER_URLS=["/app"], RETRY_ENABLED=False)
    assert failures(project, site) == {
        "/app": "browser request limit",
        "/app-down": "browser request failed",
        "/app-cut-off": "browser request failed",
        "/forbidden": "robots.txt",
    }
    assert set(texts(project, site)) == {"/", "/app-whole"}
    path = project.export()[site.url("/forbidden")]["metadata"]["url.path"]
    assert path[-1] == site.url("/app-whole")


@pytest.mark.parametrize("stored_by", ["this version", "version 0.1"])
def test_a_file_is_read_once_its_reader_is_installed(project, site, stored_by):
    site.pages |= {"/": page("/a.pdf", "/bad.pdf"), "/a.pdf": pdf("tides"), "/bad.pdf": b"%PDF-1"}
    if stored_by == "this version":
        fault = "import sys; sys.modules['pypdfium2'] = None"
    else:
        project.configure(EXTENSIONS={"scrapy_stormlike.extensions.cuts.CutRecorder": None})
        fault = (
            "from scrapy_stormlike.parsing import documents\n"
            "def check(self, page):\n"
            "    raise documents.ParseError('document parsing', 'pypdfium2 is not installed. Run')\n"
            "documents.DocumentReader._check = check"
        )
    project.spiders(SPIDERS.format(url=site.url()) + fault)
    crawl(project)
    assert set(failures(project, site)) == {"/a.pdf", "/bad.pdf"}

    project.configure(EXTENSIONS={})
    project.spiders(SPIDERS.format(url=site.url()))
    crawl(project)
    assert texts(project, site)["/a.pdf"] == "tides"
    assert site.counts() == {"/": 1, "/a.pdf": 2, "/bad.pdf": 2}
