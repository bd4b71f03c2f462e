"""Feeds of every kind, through kills, stops and several workers."""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import signal
import zipfile
from collections import Counter
from xml.etree import ElementTree

import pytest

from scrapy_stormlike.sinks.feeds import files
from tests.support.feed_servers import ftp_server, s3_server
from tests.support.project import wait_for
from tests.support.sites import Gate
from tests.support.web import page

SIZE = 40
ALL = Counter(range(SIZE))
PLUGIN = "scrapy.extensions.postprocessing.{}Plugin".format
FEEDS = {
    "out/add.jsonl": {"format": "jsonlines"},
    "out/new.jsonl": {"format": "jsonlines", "overwrite": True},
    "out/add.csv": {"format": "csv", "encoding": "utf-8-sig"},
    "out/new.csv": {"format": "csv", "overwrite": True},
    "out/add.json": {"format": "json"},
    "out/new.json": {"format": "json", "overwrite": True, "indent": 2},
    "out/add.xml": {"format": "xml"},
    "out/add.jsonl.gz": {
        "format": "jsonlines",
        "postprocessing": [PLUGIN("Gzip")],
        "gzip_mtime": 0,
    },
    "out/add.csv.bz2": {"format": "csv", "postprocessing": [PLUGIN("Bz2")]},
    "out/new.json.xz": {"format": "json", "postprocessing": [PLUGIN("LZMA")], "overwrite": True},
    "out/id-%(batch_id)02d.json": {"format": "json", "batch_item_count": 7},
    "out/id-%(batch_id)02d.csv": {"format": "csv", "batch_item_count": 7, "overwrite": True},
}
TIMED = {
    "out/at-%(time)s.json": {"format": "json"},
    "out/each-%(batch_time)s.jsonl": {"format": "jsonlines", "batch_item_count": 7},
}
# A chain of pages. `FAULT="9@12"` sends signal 9 once page 12 is exported, and no later one is.
SPIDER = """
import asyncio, json, os, zipfile
from scrapy.exporters import BaseItemExporter
from scrapy_stormlike.core.runtime import Runtime

class Workbook(BaseItemExporter):
    def __init__(self, file, **kwargs):
        self.file, self.items = file, []

    def export_item(self, item):
        self.items.append(item)

    def finish_exporting(self):
        with zipfile.ZipFile(self.file, "w") as archive:
            archive.writestr("items", json.dumps(self.items))

class Own(scrapy.Spider):
    name = "own"
    start_urls = {urls!r}

    async def parse(self, response):
        n = int(response.url.rpartition("/")[2])
        number, _, at = self.settings.get("FAULT", "0@-9").partition("@")
        if n == int(at) + 1:
            await asyncio.sleep(0.6)
            os.kill(os.getpid(), int(number))
            await asyncio.sleep(0.2)
        if n == self.settings.getint("HOLD", -1):
            await asyncio.sleep(0.6)
            Runtime.of(self.crawler).buffering.append("a late sink")
        text = 'caf\\xe9, "two"\\nlines'
        yield dict(text=text, n=n) if n % 2 else dict(n=n, text=text)
        for request in response.follow_all(css="a"):
            yield request
"""
DYING_STORAGE = """
import os
from pathlib import Path
from scrapy.extensions.feedexport import BlockingFeedStorage

class Dying(BlockingFeedStorage):
    def __init__(self, uri, *, feed_options=None):
        self.path = Path("uploaded.json")

    def _store_in_thread(self, file):
        file.seek(0)
        if not self.path.exists():
            self.path.write_bytes(file.read(100))
            os.kill(os.getpid(), 9)
        self.path.write_bytes(file.read())
"""


@pytest.fixture
def site(project, web):
    site = web.site({f"/{n}": page(*[f"/{n + 1}"][: SIZE - 1 - n]) for n in range(SIZE)})
    project.spiders(SPIDER.format(urls=[site.url("/0")]))
    return site


def kill(project, at, *args, **settings):
    project.run("crawl", "own", *args, code=-signal.SIGKILL, FAULT=f"9@{at}", **settings)


def stop(project, at, *args, **settings):
    project.run("crawl", "own", *args, code=None, FAULT=f"15@{at}", **settings)


def parse(name, data):
    stem, _, kind = name.rpartition(".")
    if codec := {"gz": gzip, "bz2": bz2, "xz": lzma}.get(kind):
        return parse(stem, codec.decompress(data))
    if kind == "zip":
        return json.loads(zipfile.ZipFile(io.BytesIO(data)).read("items"))
    if kind == "csv":
        return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    if kind == "xml":
        return [{"n": item.findtext("n")} for item in ElementTree.fromstring(data)]
    return json.loads(data) if kind == "json" else list(map(json.loads, data.splitlines()))


def numbers(*paths):
    return Counter(int(item["n"]) for path in paths for item in parse(path.name, path.read_bytes()))


def assert_whole(folder, feeds):
    for uri in feeds:
        name = uri.rpartition("/")[2]
        pattern = f"{name.partition('%')[0]}*.{name.partition('.')[2]}" if "%" in name else name
        assert numbers(*folder.glob(pattern)) == ALL, uri


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_undisturbed_run_writes_scrapys_bytes(project, site):
    more = {
        "out/wide.csv": {"format": "csv", "encoding": "utf-16"},
        "out/items.marshal": {"format": "marshal"},
        "out/none.json": {"format": "json", "item_classes": ["scrapy.Item"]},
        "out/none.csv": {"format": "csv", "item_classes": ["scrapy.Item"]},
        "out/never.xml": {"format": "xml", "item_classes": ["scrapy.Item"], "store_empty": False},
    }
    project.configure(FEEDS=FEEDS | more)
    out, found = project.folder / "out", []
    for addons in (project.settings["ADDONS"], {}):
        for name in ("add.jsonl", "new.jsonl", "add.csv", "add.json", "new.json", "add.jsonl.gz"):
            project.write(f"out/{name}", "last night\n")
        project.configure(ADDONS=addons)
        assert "WARNING" not in project.run("crawl", "own").log
        found.append(contents(out))
        shutil.rmtree(out)
    assert found[0] == found[1]


@pytest.mark.parametrize("resume", ["continue", "replay"])
def test_every_feed_is_whole_after_kills_and_stops(project, site, tmp_path, resume):
    remote = tmp_path / "remote"
    with ftp_server(remote) as ftp, s3_server() as (aws, s3):
        uploads = {
            f"{ftp}/ftp.json": {"format": "json"},
            f"{ftp}/appended.csv": {"format": "csv", "overwrite": False},
            "s3://feeds/s3.xml": {"format": "xml"},
            "s3://feeds/s3-%(batch_time)s.csv": {"format": "csv", "batch_item_count": 7},
        }
        project.configure(FEEDS=FEEDS | TIMED | uploads, STORMLIKE_RESUME=resume, **aws)
        project.write("out/new.jsonl", "last night\n")
        kill(project, 8)
        stop(project, 17)
        kill(project, 30)
        kept = [path for path in (project.folder / ".scrapy").rglob("*") if path.is_file()]
        assert kept and not any(b"s3cret" in path.read_bytes() for path in kept)
        project.run("crawl", "own")
        for found in s3.list_objects_v2(Bucket="feeds")["Contents"]:
            s3.download_file("feeds", found["Key"], str(remote / found["Key"]))
    assert_whole(project.folder / "out", FEEDS | TIMED)
    assert len(list(project.folder.glob("out/at-*"))) == 1
    assert_whole(remote, uploads)


def test_a_replay_takes_out_only_its_own_items(project, site):
    project.configure(FEEDS={uri: FEEDS[uri] for uri in ("out/add.jsonl", "out/add.jsonl.gz")})
    lines = project.write("out/add.jsonl", '{"n": 100}\n{"n": 101}\n')
    packed = project.write("out/add.jsonl.gz", gzip.compress(b'{"n": 101}\n'))
    stop(project, 20)
    lines.write_bytes(lines.read_bytes().partition(b"\n")[2] + b'{"n": 102}\n')
    packed.write_bytes(packed.read_bytes() + gzip.compress(b'{"n": 102}\n'))
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    project.run("crawl", "own")
    for path in (project.folder / "out").iterdir():
        assert numbers(path) == ALL + Counter([101, 102])


def test_what_a_redone_worker_wrote_is_dropped(project, site):
    book = {"out/book.zip": {"format": "zip", "overwrite": True}}
    project.configure(
        FEEDS=FEEDS | book,
        FEED_EXPORTERS={"zip": "bot.spiders.Workbook"},
        STORMLIKE_RESUME="continue",
    )
    stop(project, 8)
    kill(project, 30)
    project.run("crawl", "own")
    out = project.folder / "out"
    assert_whole(out, FEEDS)
    assert numbers(out / "book.zip", out / "book-2.zip") == ALL


def test_what_a_worker_wrote_before_it_held_items_is_kept(project, site):
    project.configure(FEEDS=FEEDS, STORMLIKE_RESUME="continue")
    kill(project, 25, HOLD=14)
    project.run("crawl", "own")
    assert site.counts()["/13"] == 1 and site.counts()["/14"] == 2
    assert_whole(project.folder / "out", FEEDS)


def test_a_second_worker_adds_to_the_feeds_of_the_first(project, web):
    gate = Gate(page())
    first, second = web.site({"/0": page("/1"), "/1": gate}), web.site(other=page())
    project.configure(FEEDS=FEEDS, STORMLIKE_CRAWL="shared", STORMLIKE_RESUME="continue")
    project.spiders(SPIDER.format(urls=[first.url("/0")]))
    workers = [project.start("crawl", "own")]
    gate.wait()
    wait_for((project.folder / "out/new.csv").exists)
    project.spiders(SPIDER.format(urls=[second.url(f"/{n}") for n in range(SIZE - 1, 1, -1)]))
    workers.append(project.start("crawl", "own"))
    wait_for(lambda: len(second.paths()) == SIZE - 2)
    gate.open()
    for worker in workers:
        worker.wait()
    assert_whole(project.folder / "out", FEEDS)


def test_a_feed_that_only_a_dead_process_had_is_stored(project, site):
    project.configure(STORMLIKE_RESUME="continue")
    kill(project, 20, "-o", "first.json")
    project.run("crawl", "own", "-o", "second.json")
    assert numbers(project.folder / "first.json", project.folder / "second.json") == ALL


def test_without_the_runs_files_nothing_is_overwritten_or_lost_silently(project, site, tmp_path):
    with ftp_server(tmp_path / "remote") as ftp:
        feeds = {uri: FEEDS[uri] for uri in ("out/new.csv", "out/new.json")}
        feeds[f"{ftp}/ftp.json"] = {"format": "json"}
        project.configure(FEEDS=feeds, STORMLIKE_RESUME="continue")
        stop(project, 10)
        shutil.rmtree(next(project.folder.glob(".scrapy/**/feeds")))
        stop(project, 20)
        kill(project, 30)
        shutil.rmtree(next(project.folder.glob(".scrapy/**/feeds")))
        log = project.run("crawl", "own", code=1).log
    assert "did not store its items in the feed" in log and "out/new.json" in log
    for found in (project.folder.glob("out/*.json"), tmp_path.glob("remote/*")):
        assert numbers(*found) == ALL - Counter(range(22, 31))
    assert len((project.folder / "out/new.csv").read_text().split("caf")) == SIZE + 1


def test_a_failed_upload_keeps_the_run_from_ending(project, site, tmp_path):
    remote = tmp_path / "remote"
    with ftp_server(remote) as ftp:
        (remote / "items.json").mkdir()
        log = project.run("crawl", "own", "-o", f"{ftp}/items.json", code=1).log
        assert "items.json cannot be written" in log
        (remote / "items.json").rmdir()
        project.run("crawl", "own", "-o", f"{ftp}/items.json")
    assert numbers(remote / "items.json") == ALL
    assert set(site.counts().values()) == {1}


@pytest.mark.parametrize("resume", ["replay", "continue"])
def test_a_kill_during_an_upload_keeps_the_run_from_ending(project, site, resume):
    project.write("bot/storage.py", DYING_STORAGE)
    project.configure(FEED_STORAGES={"far": "bot.storage.Dying"}, STORMLIKE_RESUME=resume)
    project.run("crawl", "own", "-O", "far://bucket/items.json", code=-signal.SIGKILL)
    assert "Resuming run 1" in project.run("crawl", "own", "-O", "far://bucket/items.json").log
    assert numbers(project.folder / "uploaded.json") == ALL
    assert set(site.counts().values()) == {1}


def test_a_continuous_crawl_empties_its_spools(project, site, tmp_path):
    names = ("out/add.jsonl", "out/add.csv.bz2", "out/id-%(batch_id)02d.json")
    feeds = {uri: FEEDS[uri] for uri in names} | TIMED
    project.write(
        "bot/__init__.py",
        "from scrapy_stormlike.extensions import feeds as g; g._TEND_EVERY = 0.1",
    )
    out, remote = project.folder / "out", tmp_path / "remote"

    def is_rolled():
        with files.locked(out / "add.csv.bz2"):
            return numbers(out / "add.csv.bz2") == ALL

    with ftp_server(remote) as ftp:
        uploads = {f"{ftp}/up-%(batch_id)d.xml": {"format": "xml", "batch_item_count": 7}}
        project.configure(FEEDS=feeds | uploads, STORMLIKE_CONTINUOUS=True)
        kill(project, 20)
        (remote / "up-4.xml").mkdir()
        process = project.start("crawl", "own")
        wait_for(lambda: "waits in its spool" in process.log)
        (remote / "up-4.xml").rmdir()
        wait_for((remote / "up-4.xml").exists)
        wait_for(is_rolled)
        process.stop()
    assert_whole(out, feeds)
    assert_whole(remote, uploads)
    left = {path.suffix for path in project.folder.glob(".scrapy/**/feeds/**/*")}
    assert ".json" in left and not left & {".part", ".ledger"}


def test_a_crawled_formula_stays_text_in_storm_spiders_csv(project, web):
    title = '=HYPERLINK("http://127.0.0.1/")'
    site = web.site({"/": page(title=title, text="@SUM(1)")})
    project.spiders(f"class Site(StormSpider):\n name = 'site'\n start_urls = [{site.url()!r}]")
    project.crawl("site", "-o", "items.csv")
    [row] = parse("items.csv", (project.folder / "items.csv").read_bytes())
    assert (row["title"], row["text"]) == (f"'{title}", "'@SUM(1)")
    assert project.items()[0]["title"] == title
