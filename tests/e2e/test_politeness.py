"""Judged by the times at which the sites saw each request."""

import json
import threading
import time
from email.utils import formatdate

import pytest

from tests.support.project import wait_for
from tests.support.sites import follow_spider, tree
from tests.support.web import Reply, page, redirect

ALONE = {
    "ADDONS": {},
    "DOWNLOADER_MIDDLEWARES": {
        "scrapy_stormlike.downloadermiddlewares.pause.PauseMiddleware": 560,
        "scrapy_stormlike.downloadermiddlewares.politeness.PolitenessMiddleware": 840,
    },
}


def answers(*replies):
    """Gives each reply in turn, and then the last for ever."""
    queue = list(replies)
    return lambda hit: queue.pop(0) if len(queue) > 1 else queue[0]


def crawl(project, *seeds, **settings):
    return project.command("crawl", *seeds, STORMLIKE_INDEX_URL="", STORMLIKE_PRESET="", **settings)


def test_storm_spider_is_polite_by_default(project, web):
    site = web.site({"/robots.txt": "User-agent: *\nDisallow: /2", **tree(3)})
    del project.settings["DOWNLOAD_DELAY"]
    project.configure()
    crawl(project, site.url("/0"))
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/0", "/1"]
    assert min(site.gaps()) >= 1


def test_three_workers_keep_one_delay(project, web):
    site = web.site(tree(8))
    project.spiders(follow_spider(site.url("/0")))
    project.configure(STORMLIKE_CRAWL="shared")
    workers = [project.start("crawl", "own", DOWNLOAD_DELAY=1) for _ in range(3)]
    for worker in workers:
        worker.wait()
    assert site.counts() == dict.fromkeys(site.pages, 1)
    assert min(site.gaps()) >= 1


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_the_delay_holds_across_a_restart(project, web, how):
    site = web.site(tree(2))
    project.spiders(follow_spider(site.url("/0")))
    project.configure(DOWNLOAD_DELAY=5, STORMLIKE_LEASE=3)
    process = project.start("crawl", "own")
    wait_for(lambda: site.hits)
    getattr(process, how)()
    process = project.start("crawl", "own")
    wait_for(lambda: len(site.hits) == 2)
    assert site.gaps()[0] >= 5


def test_retries_and_redirects_keep_their_own_hosts_delay(project, web):
    target = web.site(other=page())
    source = web.site(other=lambda hit: redirect(target.url(hit.path)))
    flaky = web.site({"/": answers(Reply(status=500), Reply(status=500), page())})
    project.spiders(follow_spider(flaky.url(), *(source.url(f"/{n}") for n in range(4))))
    slots = {target.host: {"delay": 0.5}, flaky.host: {"delay": 0.4}}
    project.crawl("own", DOWNLOAD_SLOTS=slots)
    assert len(project.items()) == 5
    assert min(target.gaps()) >= 0.5 and min(flaky.gaps()) >= 0.4


def test_slow_hosts_hold_up_no_others(project, web):
    big = web.site({"/robots.txt": "User-agent: *\nCrawl-delay: 5"}, other=page())
    slow = web.site({"/robots.txt": "User-agent: *\nCrawl-delay: 120"}, other=page())
    brisk = web.site({"/robots.txt": "User-agent: *\nCrawl-delay: 0.5", **tree(4)})
    small = [web.site(tree(5)) for _ in range(20)]
    seeds = [big.url(f"/{n}") for n in range(10_000)] + [slow.url()]
    project.write("seeds.txt", "\n".join(seeds + [site.url("/0") for site in [brisk, *small]]))
    process = project.start("stormlike", "crawl", "seeds.txt", CONCURRENT_REQUESTS=2)
    wait_for(lambda: big.paths() and all(len(s.paths()) == len(s.pages) for s in small))
    wait_for(lambda: len(brisk.paths()) == 4)
    process.stop()
    assert min(big.gaps()) >= 5 and min(brisk.gaps()) >= 0.5
    assert not slow.paths()
    hosts = json.loads(project.command("status", "--json", "--hosts", "30").out)["hosts"]
    assert [(h["delay"], h["backlog"], h["paused"]) for h in hosts if h["host"] == slow.host] == [
        (120, 1, None)
    ]


@pytest.mark.parametrize(
    ("asked", "settings", "delay"),
    [
        (0.1, {"DOWNLOAD_DELAY": 0.6}, 0.6),
        (0.2, {"DOWNLOAD_DELAY": 200, "STORMLIKE_DELAY_FORCE": False}, 0.2),
        (900, {"STORMLIKE_MAX_CRAWL_DELAY": 0.3, "STORMLIKE_MAX_CRAWL_DELAY_FORCE": True}, 0.3),
        (0.4, {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.01}, 0.4),
        (0.3, {"CONCURRENT_REQUESTS_PER_DOMAIN": 8}, 0.3),
    ],
)
def test_crawl_delay(project, web, asked, settings, delay):
    site = web.site({"/robots.txt": f"User-agent: *\nCrawl-delay: {asked}", **tree(4)})
    crawl(project, *map(site.url, ["/0", "/1", "/2"]), **settings)
    assert len(site.paths()) == 4
    assert min(site.gaps()) >= delay


def test_a_crawl_delay_over_the_maximum_sets_urls_aside(project, web):
    site = web.site({"/robots.txt": "User-agent: *\nCrawl-delay: 45", "/": page()})
    crawl(project, site.url(), STORMLIKE_MAX_CRAWL_DELAY=30)
    row = project.export()[site.url()]
    assert (row["status"], row["metadata"]["error.cause"]) == ("ERROR", ["crawl_delay"])
    assert row["next_fetch"] and not site.paths()


def test_autothrottle_slows_a_host(project, web):
    site = web.site(other=lambda hit: time.sleep(0.3) or page())
    project.spiders(follow_spider(*(site.url(f"/{n}") for n in range(4))))
    project.crawl(
        "own",
        AUTOTHROTTLE_ENABLED=True,
        AUTOTHROTTLE_START_DELAY=0,
        AUTOTHROTTLE_TARGET_CONCURRENCY=0.3,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
    )
    assert min(site.gaps()) >= 0.6


def test_concurrency_by_queue(project, web):
    def counting(limit):
        together, peak = threading.Barrier(limit), [0]
        active = []

        def answer(hit):
            active.append(hit)
            peak[0] = max(peak[0], len(active))
            together.wait(60)
            time.sleep(0.05)
            active.pop()
            return page()

        return web.site(other=answer), peak

    (one, peak1), (two, peak2), (three, peak3) = counting(1), counting(2), counting(3)
    seeds = [site.url(f"/{n}") for site in (one, two, three) for n in range(6)]
    crawl(
        project,
        *seeds,
        ROBOTSTXT_OBEY=False,
        DOWNLOAD_SLOTS={two.host: {"concurrency": 2}},
        STORMLIKE_QUEUE_CONCURRENCY={three.host.replace("127", r"\d+"): 3},
    )
    assert (peak1, peak2, peak3) == ([1], [2], [3])


def test_names_of_one_address_share_a_queue_in_ip_mode(project, web):
    site = web.site(other=page(), host="127.0.0.1")
    seeds = [f"http://{host}:{site.port}/{n}" for host in ("localhost", site.host) for n in (1, 2)]
    crawl(project, *seeds, STORMLIKE_QUEUE_MODE="ip", DOWNLOAD_DELAY=0.3)
    assert len(site.paths()) == 4
    assert min(site.gaps()) >= 0.3


@pytest.mark.parametrize("alone", [False, True])
def test_429_and_503_pause_the_host_and_use_no_retries(project, web, alone):
    def in_two_seconds(hit):
        now = int(time.time())
        date = formatdate(now + 3, usegmt=True)
        return Reply(status=503, headers={"Retry-After": date}) if len(dated.hits) == 1 else page()

    seconds = web.site(
        {"/a": answers(Reply(status=429, headers={"Retry-After": "2"}), page())}, other=page()
    )
    dated = web.site(other=in_two_seconds)
    bare = web.site({"/a": answers(*[Reply(status=503)] * 3, page())})
    project.spiders(
        follow_spider(seconds.url("/a"), seconds.url("/b"), dated.url("/a"), bare.url("/a"))
    )
    project.configure(**(ALONE if alone else {}))
    project.crawl("own", RETRY_TIMES=0, STORMLIKE_PAUSE=0.3, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert len(project.items()) == 4
    assert seconds.paths() == ["/a", "/b", "/a"]
    assert seconds.gaps()[0] >= 2 and dated.gaps()[0] >= 1.9
    assert all(gap >= least for gap, least in zip(bare.gaps(), [0.3, 0.6, 1.2], strict=True))


def test_a_pause_holds_for_the_next_worker(project, web):
    site = web.site({"/": answers(Reply(status=429, headers={"Retry-After": "12"}), page())})
    project.spiders(follow_spider(site.url()))
    first = project.start("crawl", "own")
    wait_for(lambda: site.hits and '"HTTP 429"' in project.command("status", "--json").out)
    first.kill()
    project.crawl("own")
    assert site.gaps()[0] >= 12


def test_endless_429_ends_in_the_errback_unless_the_spider_handles_it(project, web):
    site = web.site(other=Reply(status=429))
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"

            async def start(self):
                yield scrapy.Request({site.url("/a")!r}, errback=self.failed)
                meta = {{"handle_httpstatus_list": [429], "max_retry_times": 0}}
                yield scrapy.Request({site.url("/handled")!r}, meta=meta)

            def parse(self, response):
                yield {{"callback": response.status}}

            def failed(self, failure):
                yield {{"errback": failure.value.response.status}}
    """)
    project.crawl("own", STORMLIKE_PAUSE=0.02, STORMLIKE_MAX_PAUSE=0.1)
    assert project.items() == [{"callback": 429}, {"errback": 429}]
    assert site.counts() == {"/a": 3 + 1 + 2, "/handled": 1}


def test_the_politeness_middleware_alone(project, web):
    target = web.site(other=page())
    source = web.site(other=lambda hit: redirect(target.url(hit.path)))
    project.configure(**ALONE, DOWNLOAD_DELAY=0.3)
    project.spiders(
        follow_spider(*(s.url(f"/{s.port}/{n}") for s in (source, target) for n in range(4)))
    )
    project.crawl("own")
    assert len(project.items()) == 8
    assert min(target.gaps()) >= 0.3


def test_a_url_that_waits_too_long_goes_back_to_the_store(project, web):
    site = web.site(other=page())
    seeds = [site.url(f"/{n}") for n in range(5)]
    log = crawl(project, *seeds, DOWNLOAD_DELAY=0.6, STORMLIKE_BUFFER_TIMEOUT=0.5).log
    assert "stormlike/buffer/timed_out" in log
    assert site.paths() == [f"/{n}" for n in range(5)]


def test_a_host_budget_holds_across_workers_and_restarts(project, web):
    site = web.site(other=lambda hit: page(*(f"{hit.path}/{n}" for n in "abc")))
    project.configure(STORMLIKE_HOST_BUDGET=100, STORMLIKE_URL_FILTERS=[])
    crawl(project, site.url("/calendar"), CLOSESPIDER_PAGECOUNT=30)
    crawl(project, "--workers", 2)
    assert len(site.paths()) == len(site.counts()) == 100
    project.command("requeue", "--all")
    crawl(project)
    assert list(site.counts().values()) == [2] * 100
    assert "capped by its budget" in project.command("status").out
