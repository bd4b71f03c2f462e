"""Stores that go back, pages that kill and clocks that jump: nothing lost, and nothing early."""

import shutil
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.project import wait_for
from tests.support.servers import SERVERS
from tests.support.sites import follow_spider, tree
from tests.support.web import Reply

DELAY = 0.1
TROUBLE = """
import os
from itemadapter import ItemAdapter
from scrapy_stormlike.stores.clients.sqlite import SQLite

class Killer:
    def process_item(self, item):
        if ItemAdapter(item)["url"].endswith("/7"):
            os.kill(os.getpid(), 9)
        return item

def jump(now):
    return lambda self: now(self) + 3_600_000 * os.path.exists("jumped")

SQLite.now = jump(SQLite.now)
"""


class SQLiteFile:
    def __init__(self, folder):
        self.live, self.copy = folder / "status.db", folder / "copy.db"
        self.url = f"sqlite:///{self.live}"

    def save(self):
        self._copy(self.live, self.copy)

    def restore(self):
        self._copy(self.copy, self.live)

    def movable_clock(self, project):
        return lambda: project.write("jumped", "")

    def _copy(self, source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)


class OwnServer:
    def __init__(self, server, folder):
        self.server, self.copy, self.url = server, folder / "copy", server.url()

    def save(self):
        self.server.stop()
        shutil.copytree(self.server.folder, self.copy)
        self.server.start()

    def restore(self):
        server = self.server
        server.stop()
        shutil.rmtree(server.folder)
        shutil.copytree(self.copy, server.folder)
        server.give(server.folder, *server.folder.rglob("*"))
        server.start()

    def movable_clock(self, project):
        """Return what puts the server's clock an hour forward."""
        server, offset = self.server, self.server.folder / "clock"
        if not (library := next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)):
            pytest.skip("libfaketime is not installed: run `make servers`")
        offset.write_text("+0")
        server.environment = lambda: {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(offset),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        server.stop()
        server.start()
        return lambda: offset.write_text("+1h")


@pytest.fixture(params=["sqlite", "postgresql", "redis"])
def store(request, project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    if request.param == "sqlite":
        yield SQLiteFile(folder)
    else:
        with SERVERS[request.param]() as server:
            yield OwnServer(server, folder)


def with_etag(body):
    def answer(hit):
        is_known = "If-None-Match" in hit.headers
        return Reply("" if is_known else body, 304 if is_known else 200, {"ETag": '"1"'})

    return answer


def set_up(project, web, store, size):
    site = web.site({path: with_etag(body) for path, body in tree(size, 2).items()})
    storm = f"class Storm(StormSpider):\n  name = 'storm'\n  start_urls = {[site.url('/0')]}\n"
    project.spiders(follow_spider(site.url("/0")) + storm + TROUBLE)
    project.configure(
        STORMLIKE_STATUS_URL=store.url,
        DOWNLOAD_DELAY=DELAY,
        RANDOMIZE_DOWNLOAD_DELAY=False,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
    )
    return site


def check(project, site, *but):
    assert {i["url"] for i in project.items()} == {site.url(p) for p in site.pages if p not in but}
    assert min(site.gaps()) > 0.9 * DELAY


@pytest.mark.parametrize(("spider", "restart"), [("storm", False), ("own", False), ("storm", True)])
def test_a_store_that_goes_back(project, web, store, spider, restart):
    site = set_up(project, web, store, 80)
    process = project.start("crawl", spider, "-o", "items.jsonl")
    wait_for(lambda: len(site.hits) > 3)
    process.signal(signal.SIGSTOP)
    store.save()
    process.signal(signal.SIGCONT)
    wait_for(lambda: len(site.hits) > 45)
    if restart:
        process.kill()
    store.restore()
    log = (project.crawl(spider) if restart else process.wait()).log
    assert "come back with older data" in log and "is complete" in log
    check(project, site)


def test_a_page_that_kills_its_workers(project, web, store):
    site = set_up(project, web, store, 14)
    project.configure(ITEM_PIPELINES={"bot.spiders.Killer": 1})
    project.command("crawl", site.url("/0"), "--workers", 2)
    rows = project.export()
    assert rows[site.url("/7")]["status"] == "ERROR"
    assert all(rows[site.url(path)]["status"] == "FETCHED" for path in site.pages if path != "/7")
    assert min(site.gaps()) > 0.9 * DELAY


def test_a_clock_that_jumps(project, web, store):
    jump = store.movable_clock(project)
    site = set_up(project, web, store, 5)
    answers = iter([Reply("", 429, {"Retry-After": "15"})])
    usual = site.pages["/0"]
    site.pages["/0"] = lambda hit: next(answers, None) or usual(hit)
    process = project.start("crawl", "storm", "-o", "items.jsonl")
    wait_for(site.paths)
    time.sleep(3)
    jump()
    assert "clock has jumped" in process.wait().log
    first, second, *_ = (hit.at for hit in site.hits if hit.path == "/0")
    assert second - first >= 15
    check(project, site)
