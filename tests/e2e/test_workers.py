"""Several workers on each kind of store."""

import json
import signal
import time

import pytest

from scrapy_stormlike.stores import open_store
from tests.support.project import wait_for
from tests.support.servers import params
from tests.support.sites import follow_spider, tree
from tests.support.web import page

DELAY = 0.2
LEASE = 4
# No lease can call back a request that is leaving, so the worker freezes when none is.
FREEZER = """
import asyncio, os, pathlib, signal, sys

class Freezer:
    @classmethod
    def from_crawler(cls, crawler):
        def look():
            if pathlib.Path(f"freeze-{os.getpid()}").exists() and not crawler.engine.downloader.active:
                print("freezing", file=sys.stderr, flush=True)
                os.kill(os.getpid(), signal.SIGSTOP)
            else:
                asyncio.get_running_loop().call_later(0.007, look)

        freezer = cls()
        freezer.look = look
        crawler.signals.connect(look, scrapy.signals.spider_opened)
        return freezer
"""


def store_url(server, name):
    return "sqlite:///status.db" if name == "sqlite" else server(name).url()


def linked_sites(web, count, size):
    """Every page of a site but the first is found on the site before it."""
    sites = [web.site() for _ in range(count)]
    for site, following in zip(sites, [*sites[1:], sites[0]], strict=True):
        site.pages |= tree(size, fanout=3, link=lambda n, to=following: to.url(f"/{n}"))
    return sites


def everything(sites):
    return {site.url(path) for site in sites for path in site.pages}


def hits(sites):
    return sum(len(site.hits) for site in sites)


@pytest.mark.parametrize("name", ["sqlite", *params()])
def test_workers_that_die_freeze_and_join_lose_nothing_and_are_never_early(
    project, web, server, name
):
    sites = linked_sites(web, 6, 60)
    url = store_url(server, name)
    project.configure(
        STORMLIKE_STATUS_URL=url,
        STORMLIKE_LEASE=LEASE,
        DOWNLOAD_DELAY=DELAY,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
    )
    project.configure(EXTENSIONS={"bot.spiders.Freezer": 0})
    project.spiders(follow_spider(*(site.url("/0") for site in sites)) + FREEZER)
    # Until the last worker has joined, one page keeps the run from ending.
    joined = []
    last = sites[0].pages["/59"]
    sites[0].pages["/59"] = lambda hit: wait_for(lambda: joined) and last

    def worker():
        return project.start(
            "crawl", "own", "-o", f"{len(project.processes)}.jsonl", LOG_LEVEL="DEBUG"
        )

    doomed, frozen = worker(), worker()
    wait_for(lambda: all(process.log.count("Crawled (200)") > 5 for process in (doomed, frozen)))
    project.write(f"freeze-{frozen.popen.pid}", "")
    wait_for(lambda: "freezing" in frozen.log)
    doomed.kill()
    late = worker()
    time.sleep(LEASE + 2)
    if name != "sqlite":  # There, a worker that froze while writing holds the file's lock.
        wait_for(lambda: "Crawled (200)" in late.log)
    frozen.signal(signal.SIGCONT)
    wait_for(lambda: "Joining run 1" in late.log)
    joined.append(True)
    frozen.wait()
    late.wait()

    items = {item["url"] for n in range(3) for item in project.items(f"{n}.jsonl")}
    assert items == everything(sites)
    assert min(gap for site in sites for gap in site.gaps()) >= DELAY
    assert hits(sites) - len(items) <= 60
    state = json.loads(project.command("status", "--json").out)
    assert state["run"]["ended"] and state["counts"]["FETCHED"] == len(items)


@pytest.mark.parametrize("name", params())
def test_a_server_that_is_away_for_20_seconds_is_waited_for(project, web, server, name):
    sites = linked_sites(web, 3, 60)
    project.configure(
        STORMLIKE_STATUS_URL=server(name).url(), STORMLIKE_LEASE=6, DOWNLOAD_DELAY=0.1
    )
    project.spiders(follow_spider(*(site.url("/0") for site in sites)))
    process = project.start("crawl", "own", "-o", "items.jsonl")
    wait_for(lambda: hits(sites) > 30)
    server(name).stop()
    try:
        time.sleep(20)
        assert process.running and "the crawl waits" in process.log
    finally:
        server(name).start()
    assert "'finish_reason': 'finished'" in process.wait().log
    assert sorted(item["url"] for item in project.items()) == sorted(everything(sites))


@pytest.mark.parametrize("name", params("opensearch", "solr", "solrcloud"))
def test_a_slow_refresh_repeats_nothing_and_ends_nothing_early(project, web, server, name):
    sites = linked_sites(web, 3, 30)
    url = server(name).url()
    open_store(url, "", {}).close()
    if name == "opensearch":  # Solr's configset has this interval.
        path = f"{url.rpartition('/')[2]}_status/_settings"
        server(name).http("PUT", path, {"refresh_interval": "30s"})
    project.configure(STORMLIKE_STATUS_URL=url)
    project.spiders(follow_spider(*(site.url("/0") for site in sites)))
    for process in [project.start("crawl", "own") for _ in range(2)]:
        process.wait()
    assert all(site.counts() == dict.fromkeys(site.pages, 1) for site in sites)


@pytest.mark.parametrize("name", params("postgresql", "redis", "opensearch"))
def test_a_crawl_moves_to_another_store_whole(project, web, server, name):
    site = web.site({"/": page(), "/search": lambda hit: hit.body + hit.headers["Cookie"].encode()})
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"

            async def start(self):
                yield scrapy.Request({site.url()!r}, cookies={{"login": "ok"}})

            def parse(self, response):
                yield response.follow("/search", self.found, "POST", body="q=1;", cb_kwargs={{"n": (1,)}})

            def found(self, response, n):
                yield {{"echo": response.text, "n": repr(n)}}
    """)
    project.crawl("own", CLOSESPIDER_PAGECOUNT=1)
    project.write("full.jsonl", project.command("export", "--full").out)
    project.configure(STORMLIKE_STATUS_URL=server(name).url())
    project.command("import", "full.jsonl")
    project.crawl("own")
    assert project.items() == [{"echo": "q=1;login=ok", "n": "(1,)"}]
    assert site.paths() == ["/", "/search"]
