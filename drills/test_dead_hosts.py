"""Hosts that never answer cost the others little, and do not keep a run from ending."""

import random
import socket
import time
from contextlib import ExitStack

import pytest

from drills.stores import KINDS, every_store, use_store, write_spider
from tests.support.project import wait_for
from tests.support.sites import tree
from tests.support.trouble import limit_files

DELAY, PAGES = 1, 45


@pytest.fixture
def dead_hosts():
    """`dead_hosts(n)` gives the URLs of hosts that accept and say nothing, or else refuse."""

    def make(count, *, accept=True):
        urls = []
        for n in range(count):
            server = stack.enter_context(socket.socket())
            server.bind((f"127.1.{n // 250}.{n % 250 + 1}", 0))
            if accept:
                server.listen(64)
            urls.append("http://{}:{}/".format(*server.getsockname()))
        return urls

    with ExitStack() as stack:
        yield make


def check_rate(project, web, dead_hosts, kind, robots):
    sites = [web.site(tree(PAGES)) for _ in range(3)]
    # Two pages of each, so that the first to hang have another waiting.
    urls = [site.url("/0") for site in sites] + [u + p for u in dead_hosts(300) for p in "ab"]
    random.Random(1).shuffle(urls)
    write_spider(project, kind, urls)
    project.configure(DOWNLOAD_DELAY=DELAY, ROBOTSTXT_OBEY=robots)
    limit_files(project, 1024)
    process = project.start("crawl", "site", "-o", "items.jsonl")
    wait_for(lambda: "Spider opened" in process.log)
    began = time.monotonic()
    wait_for(lambda: all(len(set(site.paths())) == PAGES for site in sites), 90)
    share = DELAY * (PAGES - 1 + robots) / (max(site.hits[-1].at for site in sites) - began)
    print(f"{kind}: {share:.0%} of the most that the delay allows")
    assert share >= 0.8
    assert min(gap for site in sites for gap in site.gaps()) >= DELAY
    assert "Traceback" not in process.log and "This machine has" not in process.log


@pytest.mark.parametrize("robots", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_healthy_hosts_keep_their_rate(project, web, dead_hosts, kind, robots):
    check_rate(project, web, dead_hosts, kind, robots)


@pytest.mark.parametrize("store", ["postgresql", "redis"])
def test_healthy_hosts_keep_their_rate_on_servers(project, web, dead_hosts, server, store):
    use_store(project, server, store)
    check_rate(project, web, dead_hosts, "storm", True)


@every_store
@pytest.mark.parametrize("kind", ["storm", "own-leased"])
def test_the_run_ends_with_more_dead_hosts_than_the_cache_holds(
    project, web, dead_hosts, server, store, kind
):
    site = web.site(tree(10))
    use_store(project, server, store)
    write_spider(project, kind, [*dead_hosts(60), *dead_hosts(60, accept=False), site.url("/0")])
    project.configure(
        ROBOTSTXT_OBEY=True,
        DOWNLOAD_DELAY=0.2,
        DOWNLOAD_TIMEOUT=1,
        STORMLIKE_ROBOTS_ERROR_CACHE_SIZE=5,
        STORMLIKE_QUERY_HOSTS=10,
        STORMLIKE_MAX_HOSTS=30 if kind == "storm" else 200,
        STORMLIKE_MAX_WAIT=4,
    )
    process = project.start("crawl", "site", "-o", "items.jsonl")
    process.wait(0 if kind == "storm" else 3, timeout=60)
    assert "incomplete" in process.log
    assert {item["url"] for item in project.items()} == set(map(site.url, site.pages))
    assert min(site.gaps()) >= 0.2
