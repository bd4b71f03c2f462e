"""`scrapy stormlike replay`."""

import gzip
import json
import sqlite3
from contextlib import closing
from io import BytesIO

from warcio.warcwriter import WARCWriter

from scrapy_stormlike.sinks.indexers import open_indexer
from tests.support.web import Reply, page, redirect

ENGLISH = "The quick brown fox jumps over the lazy dog, and then it runs into the dark forest. "
GERMAN = "Der schnelle braune Fuchs springt über den faulen Hund und läuft in den dunklen Wald. "


def test_a_crawl_is_reindexed_under_new_rules_with_no_request(project, web):
    packed = gzip.compress(page(title="Zwei", text=GERMAN * 3).encode())
    site = web.site(
        {
            "/robots.txt": "User-agent: *\nAllow: /\n",
            "/": page("/de", "/moved", "/missing", "/shop/1", title="One", text=ENGLISH * 3),
            "/de": Reply(packed, headers={"Content-Encoding": "gzip"}),
            "/moved": redirect("/de"),
            "/shop/1": page(text="unwanted"),
        }
    )
    project.spiders("""
        import json
        from scrapy_stormlike import ParseFilter, URLFilter

        class Site(StormSpider):
            name = "site"

        class NoShop(URLFilter):
            checks_stored = True

            def filter(self, url, source_url, source_metadata):
                return None if "/shop/" in url else url

        class Prefix(ParseFilter):
            def filter(self, page):
                page.text = "New! " + page.text

        class Keep:
            def process_item(self, item):
                with open("seen.jsonl", "a") as file:
                    print(json.dumps([item.url, item.lang, item.metadata]), file=file)
                return item
    """)
    project.write("seeds.txt", f"{site.url()}\tsection=front\n")
    project.crawl("site", "-a", "seeds=seeds.txt", STORMLIKE_WARC_DIR="warc")
    rows, hits = project.export(), len(site.hits)

    project.configure(
        STORMLIKE_WARC_DIR="warc",
        STORMLIKE_INDEX_URL="sqlite:///new.db",
        STORMLIKE_URL_FILTERS=["bot.spiders.NoShop"],
        STORMLIKE_PARSE_FILTERS=["bot.spiders.Prefix"],
        ITEM_PIPELINES={"bot.spiders.Keep": 500},
        FEEDS={"items.jsonl": {"format": "jsonlines", "overwrite": True}},
    )
    report = json.loads(project.command("replay", "warc", "--json").out)
    assert (report["documents"], report["filtered"], report["not_pages"]) == (2, 1, 2)
    documents = project.export("--documents")
    assert {url: found["content"][:9] for url, found in documents.items()} == {
        site.url(): "New! The ",
        site.url("/de"): "New! Der ",
    }
    seen = {url: rest for url, *rest in project.items("seen.jsonl")}
    assert (seen[site.url()][0], seen[site.url("/de")][0]) == ("en", "de")
    [archive] = (project.folder / "warc").glob("*.warc.gz")
    assert seen[site.url()][1]["warc.file.name"] == [archive.name]
    assert seen[site.url()][1]["section"] == ["front"]
    assert (project.export(), len(site.hits), len(project.items())) == (rows, hits, 3)


def foreign_archive(pages):
    archive = BytesIO()
    writer = WARCWriter(archive)
    for number in range(pages):
        block = b"HTTP/1.1 200 OK\r\ncontent-type: text/html; charset=latin1\r\n\r\n"
        block += f"<p>café number{number}".encode("latin-1")
        url = f"http://archived.invalid/{number}"
        writer.write_record(writer.create_warc_record(url, "response", BytesIO(block), len(block)))
    return archive.getvalue()


def test_an_index_that_fails_at_the_last_write_fails_the_replay(project):
    project.write("old.warc.gz", foreign_archive(3))
    url = f"sqlite:///{project.folder}/index.db"
    with open_indexer(url, {}) as index:
        index.prepare()
    with closing(sqlite3.connect(project.folder / "index.db")) as db:
        db.execute("DROP TABLE stormlike_documents_text")
    done = project.command("replay", "old.warc.gz", code=1, STORMLIKE_INDEX_URL=url)
    assert "no such table" in done.log and "3 documents were not indexed" in done.log
    assert "Replayed" not in done.out


def test_another_tools_files_outside_a_project(project):
    (project.folder / "scrapy.cfg").unlink()
    project.write("old/good.warc.gz", foreign_archive(600))
    project.write("old/bad.warc", "not an archive\n")

    done = project.command("replay", "old/*.warc*", code=1)
    assert "600 documents" in done.out and "bad.warc is unreadable" in done.log
    [hit] = json.loads(project.command("search", "café", "number599", "--json").out)
    assert hit["url"] == "http://archived.invalid/599"
    assert "Error: nowhere.warc" in project.command("replay", "nowhere.warc", code=1).log
