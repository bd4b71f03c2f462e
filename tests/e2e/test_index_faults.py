"""Nothing is lost when the index is busy, refuses a document or goes away."""

import json
import re
import threading
import time
from urllib.parse import urlsplit

import pytest
import urllib3

from scrapy_stormlike.sinks.indexers import open_indexer
from tests.support.daemon import free_port
from tests.support.project import wait_for
from tests.support.servers import params
from tests.support.web import Reply, page

WAITING = "The index is unavailable, so the crawl waits"
SPIDERS = """
class Site(StormSpider):
    name = "site"

class Shop(scrapy.Spider):
    name = "shop"

    async def start(self):
        yield {"name": "catalogue"}
        yield scrapy.Request(self.seed)

    def parse(self, response):
        for text in response.css("p::text").get("").split():
            yield {"name": text}
        yield from response.follow_all(css="a")
"""
ALONE = {"ADDONS": {}, "ITEM_PIPELINES": {"scrapy_stormlike.pipelines.index.IndexPipeline": 990}}


def indexed(url):
    with open_indexer(url, {}) as index:
        index.publish()
        return list(index.scan())


def site_of(web, size):
    paths = [f"/p{n}" for n in range(size)]
    return web.site({"/": page(*paths, text="home")} | {p: page(text=p[1:]) for p in paths})


class Gateway:
    """Stands before a real OpenSearch. `fault(actions)` may answer a bulk write in its place."""

    def __init__(self, web, url):
        self.real, self.fault, self.bulks = url, lambda documents: None, []
        self.site = web.site(other=self.answer)
        self.url = "opensearch+" + self.site.url(urlsplit(url).path)

    def answer(self, hit):
        if "_bulk" in hit.path:
            documents = list(map(json.loads, hit.body.splitlines()[1::2]))
            if reply := self.fault(documents):
                return reply
            self.bulks.append(documents)
        response = urllib3.request(
            hit.method,
            f"http://{urlsplit(self.real).netloc}{hit.path}",
            body=hit.body or None,
            headers={"content-type": hit.headers.get("content-type", "application/json")},
            timeout=60,
        )
        return Reply(response.data, response.status, {"Content-Type": "application/json"})


def as_json(data, status=200):
    return Reply(json.dumps(data), status, {"Content-Type": "application/json"})


@pytest.fixture(params=params("opensearch"))
def gateway(request, server, web):
    return Gateway(web, server(request.param).url())


@pytest.fixture(autouse=True)
def spiders(project):
    project.spiders(SPIDERS)


def test_pages_are_not_done_until_a_busy_index_has_them(project, web, gateway):
    site = site_of(web, 5)
    busy = {"status": 429, "error": {"type": "rejected_execution_exception", "reason": "full"}}
    gateway.fault = lambda documents: as_json(busy, 429)
    project.configure(STORMLIKE_INDEX_URL=gateway.url)
    crawl = project.start("crawl", "site", "-a", f"seeds={site.url()}")
    wait_for(lambda: WAITING in crawl.log)

    tries = []
    gateway.fault = lambda d: tries.append(d) or as_json({"items": [{"index": busy}] * len(d)})
    wait_for(lambda: len(tries) > 1)
    assert "FETCHED" not in {row["status"] for row in project.export().values()}

    gateway.fault = lambda documents: None
    assert "The index is back" in crawl.wait().log
    assert {row["status"] for row in project.export().values()} == {"FETCHED"}
    assert len(indexed(gateway.real)) == 6


@pytest.mark.parametrize("name", params("opensearch"))
def test_a_refused_page_has_its_cause_and_is_written_next_time(project, web, server, name):
    site, url = site_of(web, 3), server(name).url()
    index = url.rpartition("/")[2]
    site.pages["/p1"] = Reply(page(title="no number", text="p1"), headers={"ETag": '"1"'})
    server(name).http("PUT", index, {"mappings": {"properties": {"title": {"type": "long"}}}})
    project.configure(STORMLIKE_INDEX_URL=url, STORMLIKE_FETCH_INTERVAL=0)
    project.run("crawl", "site", "-a", f"seeds={site.url()}")
    row = project.export()[site.url("/p1")]
    assert (row["status"], row["metadata"]["error.cause"]) == ("ERROR", ["refused by the index"])
    assert "failed to parse field [title]" in row["metadata"]["error.message"][0]
    assert len(indexed(url)) == 3

    lenient = {"title": {"type": "long", "ignore_malformed": True}}
    server(name).http("PUT", f"{index}/_mapping", {"properties": lenient})
    log = project.run("crawl", "site", "-a", f"seeds={site.url()}").log
    assert "'stormlike/pages/new': 1," in log
    assert len(indexed(url)) == 4


@pytest.mark.parametrize("alone", [False, True])
def test_a_worker_that_waits_for_the_index_stops_when_told(project, web, alone):
    site = site_of(web, 60)
    project.configure(
        STORMLIKE_INDEX_URL=f"opensearch+http://user:hunter2@127.0.0.1:{free_port()}/docs",
        STORMLIKE_INDEX_BULK_SIZE=2,
        **(ALONE if alone else {}),
    )
    spider = (
        ["shop", "-a", f"seed={site.url()}"] if alone else ["site", "-a", f"seeds={site.url()}"]
    )
    crawl = project.start("crawl", *spider)
    wait_for(lambda: WAITING in crawl.log and site.hits)
    crawl.signal(15)
    assert "hunter2" not in crawl.wait(code=None).log
    assert "Traceback" not in crawl.log
    assert ("documents were not indexed" in crawl.log) == alone

    project.run("crawl", *spider, STORMLIKE_INDEX_URL="sqlite:///i.db")
    assert len(indexed(f"sqlite:///{project.folder}/i.db")) == len(site.pages) + alone


SLOW_INDEX = """
import asyncio
import time
from pathlib import Path
from scrapy_stormlike.sinks.indexers.sqlite import SqliteIndexer

def write(self, entries, write=SqliteIndexer.write):
    while not Path("go").exists():
        time.sleep(0.02)
    return write(self, entries)

SqliteIndexer.write = write

class Flood(scrapy.Spider):
    name = "flood"

    async def start(self):
        for number in range(300):
            yield scrapy.Request(f"{self.seed}{number}")

    async def parse(self, response):
        # A commit waits for the index, so an early item would keep the later requests unstored.
        while self.settings.getdict("ADDONS") and self.stored() < 300:
            await asyncio.sleep(0.02)
        yield {"url": response.url}

    def stored(self):
        return self.crawler.stats.get_value("stormlike/status/DISCOVERED", 0)
"""


@pytest.mark.parametrize("alone", [False, True])
def test_a_slow_index_holds_the_crawl_back(project, web, alone):
    site = web.site(other=page(text="x" * 10_000))
    project.spiders(SLOW_INDEX)
    project.configure(
        STORMLIKE_INDEX_URL=(url := f"sqlite:///{project.folder}/index.db"),
        STORMLIKE_INDEX_BULK_SIZE=5,
        SCRAPER_SLOT_MAX_ACTIVE_SIZE=50_000,
        LOGSTATS_INTERVAL=0.2,
        **(ALONE if alone else {}),
    )
    crawl = project.start("crawl", "flood", "-a", f"seed={site.url()}")

    def stands_still():
        counts = re.findall(r"Crawled (\d+) pages .* scraped (\d+) items", crawl.log)[-5:]
        return len(counts) == 5 and len(set(counts)) == 1 and int(counts[0][1]) >= 15

    wait_for(stands_still)
    # Three bulks wait to be written, and a few pages for room among them.
    assert len(site.hits) < 80
    project.write("go", "")
    crawl.wait()
    assert len(indexed(url)) == len(site.hits) == 300


def test_alone_bulks_are_cut_by_count_and_bytes(project, web, gateway):
    site = web.site({"/": page("/big", text="a b c d e f g"), "/big": page(text="x" * 900 + " y")})
    project.configure(**ALONE, STORMLIKE_INDEX_URL=gateway.url)
    limits = {"STORMLIKE_INDEX_BULK_SIZE": 3, "STORMLIKE_INDEX_BULK_BYTES": 500}
    project.run("crawl", "shop", "-a", f"seed={site.url()}", **limits)
    assert max(map(len, gateway.bulks)) == 3
    assert ["x" * 900] in [[fields["name"] for fields in bulk] for bulk in gateway.bulks]
    assert {"url": site.url(), "name": "g"} in indexed(gateway.real)
    assert len(indexed(gateway.real)) == 10

    gateway.bulks.clear()
    project.run("crawl", "shop", "-a", f"seed={site.url()}")
    assert gateway.bulks == []


def test_alone_it_writes_by_the_clock(project, web):
    def printed_already(hit):
        wait_for(lambda: '"first"' in crawl.out)
        return page(text="second")

    site = web.site({"/": page("/next", text="first"), "/next": printed_already})
    project.configure(**ALONE, STORMLIKE_INDEX_URL="stdout:", STORMLIKE_INDEX_FLUSH_INTERVAL=0.1)
    crawl = project.start("crawl", "shop", "-a", f"seed={site.url()}")
    names = [json.loads(line)["fields"]["name"] for line in crawl.wait().out.splitlines()]
    assert names == ["catalogue", "first", "second"]


def test_an_index_that_cannot_be_used_stops_the_start(project, web):
    site = site_of(web, 1)
    project.write("notes.txt", "These are not the pages of a database. " * 10)
    project.configure(STORMLIKE_INDEX_URL="sqlite:///notes.txt")
    crawl = project.run("crawl", "site", "-a", f"seeds={site.url()}", code=1)
    assert "notes.txt: file is not a database. Name another file." in crawl.log
    assert "Traceback" not in crawl.log
    assert site.hits == []


@pytest.mark.parametrize("name", params("opensearch", "solr", long=["solr"]))
def test_a_kill_and_an_outage_lose_nothing(project, web, server, name):
    site, engine = site_of(web, 300), server(name)
    killed, stopped = threading.Event(), threading.Event()
    site.pages["/p60"] = lambda hit: killed.wait(120) and page(text="p60")
    site.pages["/p200"] = lambda hit: stopped.wait(120) and page(text="p200")
    project.configure(STORMLIKE_INDEX_URL=(url := engine.url()))
    arguments = ["crawl", "site", "-a", f"seeds={site.url()}"]
    crawl = project.start(*arguments)
    wait_for(lambda: "/p60" in site.paths())
    crawl.kill()
    killed.set()

    crawl = project.start(*arguments)
    wait_for(lambda: "/p200" in site.paths())
    engine.stop()
    stopped.set()
    time.sleep(20)
    assert crawl.running
    engine.start()
    assert WAITING in crawl.wait().log
    assert sorted(fields["url"] for fields in indexed(url)) == sorted(map(site.url, site.pages))
    assert project.export("--documents").keys() == set(map(site.url, site.pages))
    assert site.url("/p299") in project.command("search", "p299").out
