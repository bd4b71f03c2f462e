"""A test for each rule about incremental runs."""

import json
import sqlite3
import time
from datetime import datetime

import pytest

from tests.support.project import wait_for
from tests.support.sites import Gate, follow_spider, tree
from tests.support.web import Reply, page


@pytest.fixture(autouse=True)
def incremental(project):
    project.configure(STORMLIKE_MODE="incremental")


def status(project):
    return json.loads(project.command("status", "--json").out)


def test_an_idle_worker_joins_the_run_and_stays_until_it_is_over(project, web):
    other = web.site(tree(5))
    gate = Gate(page(other.url("/0")))
    site = web.site({"/": gate})
    project.spiders(follow_spider(site.url()))
    first = project.start("crawl", "own")
    gate.wait()
    second = project.start("crawl", "own")
    wait_for(lambda: "Joining run 1" in second.log)
    wait_for(lambda: [w["busy"] for w in status(project)["workers"]].count(False) == 1)
    assert second.running
    gate.open()
    first.wait()
    second.wait()
    assert site.paths() == ["/"] and sorted(other.paths()) == sorted(other.pages)
    assert status(project)["run"]["ended"]


def test_a_worker_that_is_still_starting_holds_the_run_open(project, web):
    site = web.site(tree(3))
    project.spiders(f"""
        import asyncio, pathlib

        class Own(scrapy.Spider):
            name = "own"

            async def start(self):
                while self.settings["SLOW"] and not pathlib.Path("go").exists():
                    await asyncio.sleep(0.05)
                if self.settings["SLOW"]:
                    yield scrapy.Request({site.url("/0")!r})

            def parse(self, response):
                pass
    """)
    slow = project.start("crawl", "own", SLOW=1)
    wait_for(lambda: "Starting run 1" in slow.log)
    quick = project.start("crawl", "own")
    wait_for(lambda: "Joining run 1" in quick.log)
    wait_for(lambda: [w["busy"] for w in status(project)["workers"]].count(False) == 1)
    assert quick.running
    project.write("go", "")
    slow.wait()
    quick.wait()
    assert site.paths() == ["/0"]


def test_a_finished_crawl_says_what_it_skips_and_requeue_forces_it(project, web):
    site = web.site(tree(4))
    project.spiders(follow_spider(site.url("/0")))
    project.crawl("own")
    started = datetime.fromisoformat(status(project)["run"]["started"])
    due = {datetime.fromisoformat(row["next_fetch"]) for row in project.export().values()}
    assert [(moment - started).total_seconds() for moment in due] == [0.95 * 86400]

    log = project.crawl("own").log
    assert "WARNING: This run skips 4 URLs that are not due. The next is due at " in log
    assert "scrapy stormlike requeue --all --crawl bot/own" in log
    assert len(site.paths()) == 4
    project.command("requeue", "--all", "--crawl", "bot/own")
    assert "skips" not in project.crawl("own").log
    assert set(site.counts().values()) == {2}


def test_the_clock_refetches_nothing_within_a_run_and_all_in_the_next(project, web):
    site = web.site(tree(6))
    project.spiders(follow_spider(site.url("/0")))
    for runs in (1, 2):
        log = project.crawl("own", STORMLIKE_FETCH_INTERVAL=0, DOWNLOAD_DELAY=0.1).log
        assert "is complete" in log
        assert site.counts() == dict.fromkeys(site.pages, runs)


def test_a_stale_run_is_replaced_with_its_backlog_kept(project, web):
    site = web.site({"/": page(*(f"/{n}" for n in range(8)))}, other=page())
    project.configure(CONCURRENT_REQUESTS_PER_DOMAIN=1, DOWNLOAD_DELAY=0.1)
    project.spiders(follow_spider(site.url()))
    project.crawl("own", CLOSESPIDER_PAGECOUNT=3, STORMLIKE_FETCH_INTERVAL=0)
    fetched = site.paths()[1:]
    site.hits.clear()
    site.pages["/"] = page("/new")
    assert "Starting run 2" in project.crawl("own", STORMLIKE_FETCH_INTERVAL=0).log
    backlog = [f"/{n}" for n in range(8) if f"/{n}" not in fetched]
    assert site.paths()[: 2 + len(backlog)] == ["/", "/new", *backlog]
    assert sorted(site.paths()[2 + len(backlog) :]) == fetched


def test_yielding_again_replaces_a_request_and_the_rest_go_last(project, web):
    site = web.site({"/": page("/a", "/orphan"), "/a": page("/b")}, other=page())
    project.configure(STORMLIKE_FETCH_INTERVAL=0)
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url()!r}]

            def parse(self, response):
                day = self.settings["DAY"]
                yield from response.follow_all(css="a", callback=getattr(self, day), meta={{"day": day}})

            def monday(self, response):
                yield {{"path": response.url.rpartition("/")[2], "by": "monday", "meta": response.meta["day"]}}
                yield from self.parse(response)

            def tuesday(self, response):
                yield {{"path": response.url.rpartition("/")[2], "by": "tuesday", "meta": response.meta["day"]}}
                yield from self.parse(response)
    """)
    project.crawl("own", DAY="monday")
    site.pages["/"] = page("/a")
    project.crawl("own", DAY="tuesday")
    assert [tuple(item.values()) for item in project.items()[3:]] == [
        ("a", "tuesday", "tuesday"),
        ("b", "tuesday", "tuesday"),
        ("orphan", "monday", "monday"),
    ]


def test_posts_and_dont_filter_requests_go_again_only_when_yielded(project, web):
    site = web.site(other=page())
    project.configure(STORMLIKE_FETCH_INTERVAL=0)
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url()!r}]

            def parse(self, response):
                if response.url.endswith("/") and not self.settings["QUIET"]:
                    yield response.follow("/post", method="POST")
                    yield response.follow("/again", dont_filter=True)
    """)
    project.crawl("own")
    project.crawl("own", QUIET=1)
    assert site.counts() == {"/": 2, "/post": 1, "/again": 1}
    project.crawl("own")
    assert site.counts() == {"/": 3, "/post": 2, "/again": 2}
    assert status(project)["total"] == 3


def test_a_per_process_login_goes_first_in_every_process(project, web):
    site = web.site({"/form": page(), "/login": page(), **tree(30)})
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"

            async def start(self):
                yield scrapy.Request({site.url("/form")!r}, self.log_in, meta={{"stormlike_per_process": True}})
                yield scrapy.Request({site.url("/0")!r}, dont_filter=True)

            def log_in(self, response):
                yield response.follow("/login", self.parse, method="POST")

            def parse(self, response):
                yield from response.follow_all(css="a:not([href='/0'])")
    """)
    project.crawl("own", CLOSESPIDER_PAGECOUNT=4)
    before = len(site.paths())
    project.crawl("own")
    assert site.paths()[:3] == ["/form", "/login", "/0"]
    assert site.paths()[before : before + 2] == ["/form", "/login"]
    assert site.counts() == dict.fromkeys(site.pages, 1) | {"/form": 2, "/login": 2}


def test_a_worker_is_handed_the_host_that_it_must_log_in_to(project, web):
    site = web.site({"/login": page(), **tree(2000)})
    project.configure(DOWNLOAD_DELAY=0.1)
    project.spiders(
        follow_spider(site.url("/0")).replace(
            "        for url",
            f"        yield scrapy.Request({site.url('/login')!r}, meta={{'stormlike_per_process': 1}})\n"
            "        for url",
        )
    )
    workers = [project.start("crawl", "own")]
    wait_for(lambda: len(site.hits) > 3)
    workers.append(project.start("crawl", "own"))
    wait_for(lambda: site.counts()["/login"] == 2)
    for worker in workers:
        worker.stop()
    assert min(site.gaps()) >= 0.1


def test_paused_and_unreachable_hosts_do_not_hold_a_run_open(project, web):
    busy = web.site({"/": Reply(status=429, headers={"Retry-After": "600"})})
    broken = web.site({"/robots.txt": Reply(status=503)})
    fine = web.site({"/": page()})
    project.spiders(follow_spider(busy.url(), broken.url(), fine.url()))
    project.crawl("own", ROBOTSTXT_OBEY=True)
    assert (busy.paths(), broken.paths(), fine.paths()) == (["/"], [], ["/"])
    state = status(project)
    assert state["run"]["ended"] and state["due"] == 2
    assert {host["host"]: host["paused"] for host in state["hosts"]} == {
        busy.host: "HTTP 429",
        broken.host: "robots.txt unreachable: HTTP 503",
        fine.host: None,
    }


def test_continuous_workers_recrawl_by_the_clock_and_pick_up_injected_urls(project, web):
    site, later = web.site({"/": page()}), web.site({"/": page()})
    project.configure(STORMLIKE_CONTINUOUS=True, STORMLIKE_FETCH_INTERVAL=1)
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url()!r}]

            def parse(self, response):
                pass
    """)
    workers = [project.start("crawl", "own") for _ in range(2)]
    wait_for(lambda: len(site.hits) >= 3 and all("run 1" in worker.log for worker in workers))
    project.command("inject", later.url())
    wait_for(lambda: len(later.hits) >= 2)
    for worker in workers:
        assert worker.running
        worker.stop()
    assert min(site.gaps()) >= 1


def test_a_backlog_of_new_urls_never_starves_recrawls(project, web):
    site = web.site({"/": page(*(f"/{n}" for n in range(5000)))}, other=page())
    project.configure(STORMLIKE_CONTINUOUS=True, STORMLIKE_FETCH_INTERVALS={"hub=yes": "1s"})
    process = project.start(
        "stormlike", "crawl", site.url() + "\thub=yes", DOWNLOAD_DELAY=0.05, STORMLIKE_INDEX_URL=""
    )
    wait_for(lambda: site.counts()["/"] >= 3)
    process.stop()
    assert 5 < len(site.counts()) < 2000


@pytest.mark.long
def test_a_locked_store_is_waited_for(project, web):
    site = web.site(tree(300))
    project.spiders(follow_spider(site.url("/0")))
    process = project.start("crawl", "own", "-o", "items.jsonl", DOWNLOAD_DELAY=0.01)
    wait_for(lambda: len(site.hits) > 20)
    database = sqlite3.connect(project.folder / ".scrapy/stormlike/status.db", timeout=60)
    database.execute("BEGIN IMMEDIATE")
    locked_at = time.monotonic()
    wait_for(lambda: "the crawl waits" in process.log and time.monotonic() > locked_at + 20)
    assert process.running
    database.close()
    assert "The status store is back" in process.wait().log
    assert sorted(item["url"] for item in project.items()) == sorted(map(site.url, site.pages))
