"""Several workers on each kind of store."""

import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from scrapy_stormlike.core.frontier.records import read_run
from scrapy_stormlike.core.frontier.runs import latest_rows_name
from scrapy_stormlike.errors import Unavailable
from scrapy_stormlike.model import Status
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.base import Window
from tests.contract.stores import FAR, row
from tests.support.project import wait_for
from tests.support.servers import params
from tests.support.sites import follow_spider, tree
from tests.support.web import page

DELAY = 0.2
CRAWL = "shared"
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


class Chains:
    """Pages that each lead to one new page on the next site, until the test calls `end`.

    So the crawl lasts as long as the test needs, and a lost page or link is never made up for.
    """

    def __init__(self, web, sites, chains):
        self.sites = [web.site() for _ in range(sites)]
        for site in self.sites:
            site.other = self._answer
        self.starts = [self._url(chain, 0) for chain in range(chains)]
        self._links = {}
        self._ended = False

    def _url(self, chain, step):
        return self.sites[(chain + step) % len(self.sites)].url(f"/{chain}/{step}")

    def _answer(self, hit):
        chain, step = map(int, hit.path[1:].split("/"))
        links = [] if self._ended else [self._url(chain, step + 1)]
        return page(*self._links.setdefault(hit.path, links))

    def end(self):
        self._ended = True

    def urls(self):
        return {*self.starts, *(url for links in self._links.values() for url in links)}

    def fetches(self):
        return Counter(site.url(path) for site in self.sites for path in site.paths())

    def wait_for_every_site(self):
        before = [(site, len(site.hits)) for site in self.sites]
        wait_for(lambda: all(len(site.hits) > count + 1 for site, count in before))


def crawled(process):
    return process.log.count("Crawled (200)")


def rows_of(url):
    with open_store(url, CRAWL, {}) as store:
        return open_store(url, latest_rows_name(store, CRAWL), {})


@pytest.mark.parametrize(
    ("name", "mode"),
    [("sqlite", "incremental"), ("sqlite", "batch")]
    + [
        pytest.param(*p.values, "batch", marks=p.marks)
        for p in params(long=("mariadb", "solrcloud"))
    ],
)
def test_workers_that_die_freeze_and_join_lose_nothing_and_are_never_early(
    project, web, server, name, mode
):
    chains = Chains(web, sites=6, chains=18)
    url = f"sqlite:///{project.folder}/status.db" if name == "sqlite" else server(name).url()
    project.configure(
        STORMLIKE_STATUS_URL=url,
        STORMLIKE_CRAWL=CRAWL,
        STORMLIKE_MODE=mode,
        STORMLIKE_LEASE=LEASE,
        DOWNLOAD_DELAY=DELAY,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
        EXTENSIONS={"bot.spiders.Freezer": 0},
        LOG_LEVEL="DEBUG",
    )
    project.spiders(follow_spider(*chains.starts) + FREEZER)

    def worker():
        return project.start("crawl", "own", "-o", f"{len(project.processes)}.jsonl")

    doomed, frozen = worker(), worker()
    wait_for(lambda: crawled(doomed) > 10 and crawled(frozen) > 10)
    with rows_of(url) as store:
        project.write(f"freeze-{frozen.popen.pid}", "")
        wait_for(lambda: "freezing" in frozen.log)
        doomed.kill()
        done = {row.url for row in store.scan(status=Status.FETCHED)}
        before = chains.fetches()

        late = worker()
        time.sleep(LEASE)
        if name != "sqlite":  # There, a worker that froze while writing holds the file's lock.
            chains.wait_for_every_site()
        earlier = crawled(frozen)
        frozen.signal(signal.SIGCONT)
        wait_for(lambda: crawled(late) and crawled(frozen) > earlier)
        chains.end()
        frozen.wait()
        late.wait()

        run = read_run(store)
        assert run.number == 1 and run.ended
        assert store.summary(0).statuses == {Status.FETCHED: len(chains.urls())}
    assert {item["url"] for n in range(3) for item in project.items(f"{n}.jsonl")} == chains.urls()
    assert min(gap for site in chains.sites for gap in site.gaps()) >= DELAY
    assert done and not done & (chains.fetches() - before).keys()
    assert chains.fetches().total() - len(chains.urls()) <= 2 * len(chains.starts)


def test_a_late_joiner_gets_its_share_of_the_hosts(project, web):
    sites = [web.site(tree(1000)) for _ in range(6)]
    url = f"sqlite:///{project.folder}/status.db"
    project.configure(STORMLIKE_STATUS_URL=url, STORMLIKE_CRAWL=CRAWL, DOWNLOAD_DELAY=DELAY)
    project.spiders(follow_spider(*(site.url("/0") for site in sites)))
    project.start("crawl", "own")
    wait_for(lambda: all(len(site.hits) > 1 for site in sites))
    with rows_of(url) as store:

        def shares():
            return sorted(Counter(h.owner for h in store.top_hosts(6) if h.owner).values())

        project.start("crawl", "own")
        wait_for(lambda: shares() == [3, 3])


@contextmanager
def watching(url):
    """Ask a store for its one row again and again, to catch a server that is half up."""
    answers, done = set(), threading.Event()

    def keep_asking():
        while not done.wait(0.05):
            try:
                found = store.read([Window(only.host, FAR, 2)])[0], [*store.get([only.key])]
                answers.add(store.pending(0) and found == ([only], [only.key]))
            except Unavailable:
                answers.add("unavailable")
            except Exception as error:
                answers.add(repr(error))

    with open_store(url, "watched", {}) as store:
        store.add([only := row(1)])
        (asker := threading.Thread(target=keep_asking)).start()
        try:
            yield answers
        finally:
            done.set()
            asker.join()


@pytest.mark.parametrize("name", params(long=("mariadb", "opensearch", "solr", "solrcloud")))
def test_a_server_that_is_away_for_20_seconds_is_waited_for(project, web, server, name):
    chains = Chains(web, sites=3, chains=9)
    url = server(name).url()
    project.configure(STORMLIKE_STATUS_URL=url, STORMLIKE_LEASE=6, DOWNLOAD_DELAY=0.1)
    project.spiders(follow_spider(*chains.starts))
    process = project.start("crawl", "own", "-o", "items.jsonl")
    wait_for(lambda: len(chains.fetches()) > 20)
    with watching(url) as answers:
        wait_for(lambda: answers)
        server(name).stop()
        time.sleep(20)
        assert process.running and "the crawl waits" in process.log
        server(name).start()
        chains.wait_for_every_site()
    assert answers == {True, "unavailable"}
    chains.end()
    assert "'finish_reason': 'finished'" in process.wait().log
    assert {item["url"] for item in project.items()} == chains.urls()
    assert chains.fetches().total() - len(chains.urls()) <= len(chains.starts)


@pytest.mark.parametrize("name", params("opensearch", "solr", "solrcloud"))
def test_a_slow_refresh_repeats_nothing_and_ends_nothing_early(project, web, server, name):
    # Each step leads to the other site, and back to pages that are done.
    sites = [web.site(), web.site()]
    paths = [f"/{number}" for number in range(6)]
    for site, other in (sites, reversed(sites)):
        for number, path in enumerate(paths):
            site.pages[path] = page(*map(other.url, paths[: number + 2]))
    project.configure(STORMLIKE_STATUS_URL=server(name).slowly_refreshed_store())
    seeds = [site.url("/0") for site in sites]

    for worker in [project.start("stormlike", "crawl", *seeds) for _ in range(2)]:
        worker.wait()

    assert [sorted(site.paths()) for site in sites] == [paths, paths]


@pytest.mark.parametrize("name", params("postgresql", "opensearch"))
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
    project.configure(STORMLIKE_CRAWL=CRAWL, JOBDIR="job" if name == "postgresql" else None)
    project.configure(STORMLIKE_MODE="batch" if name == "postgresql" else "incremental")
    project.crawl("own", CLOSESPIDER_PAGECOUNT=1)
    project.write("full.jsonl", project.command("export", "--full").out)
    project.configure(STORMLIKE_STATUS_URL=server(name).url())
    project.command("import", "full.jsonl")
    project.crawl("own")
    assert project.items() == [{"echo": "q=1;login=ok", "n": "(1,)"}]
    assert site.paths() == ["/", "/search"]
