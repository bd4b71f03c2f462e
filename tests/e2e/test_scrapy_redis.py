"""scrapy-redis spiders and their feeders, under our scheduler."""

import json
import threading

import pytest

from tests.support.project import wait_for
from tests.support.servers import marks
from tests.support.web import page

redis = pytest.importorskip("redis")
pytest.importorskip("scrapy_redis")

pytestmark = marks("redis")

KEY = "fed:start_urls"
SPIDERS = """
    import os, signal
    from scrapy.linkextractors import LinkExtractor
    from scrapy.spiders import Rule
    from scrapy_redis.spiders import RedisCrawlSpider, RedisSpider

    class Fed(RedisSpider):
        name = "fed"

        def parse(self, response):
            yield {"url": response.url, "job": response.meta.get("job")}

    class Following(RedisCrawlSpider):
        name = "following"
        redis_key = "fed:start_urls"
        rules = [Rule(LinkExtractor(), follow=True)]

    class Dying(Fed):
        name = "dying"
        redis_key = "fed:start_urls"

        def make_request_from_data(self, data):
            if self.settings["DIES"] and b"/last" in data:
                os.kill(os.getpid(), signal.SIGKILL)
            return super().make_request_from_data(data)

    class Unstorable(Fed):
        name = "unstorable"
        redis_key = "fed:start_urls"

        def make_request_from_data(self, data):
            return scrapy.Request(data.decode(), lambda response: None, dont_filter=True)
"""


@pytest.fixture
def client(server, project):
    url = server("redis").url()
    project.spiders(SPIDERS)
    project.configure(REDIS_URL=url, STORMLIKE_CRAWL="fed", STORMLIKE_LEASE="3s")
    with redis.Redis.from_url(url) as client:
        yield client


def entry(site, path, **more):
    return json.dumps({"url": site.url(path), **more})


def gate():
    """A page that is not answered until the event is set."""
    opened = threading.Event()
    return opened, lambda hit: page() if opened.wait(120) else ""


def test_a_list_is_read_while_the_crawl_is_busy(project, web, client):
    opened, held = gate()
    slow, site = web.site({"/": held}), web.site(other=page())
    client.rpush(KEY, entry(slow, "/"))
    worker = project.start("crawl", "fed", "-o", "items.jsonl", STORMLIKE_CONTINUOUS=True)
    wait_for(slow.paths)

    twice, failed = entry(site, "/twice"), f"{{{KEY}}}:failed".encode()
    posted = entry(site, "/form", method="POST", meta={"job": 7}, q="x")
    client.rpush(KEY, twice, "no URL", b"\xff", twice, site.url("/plain"), posted, '{"a": 1}')
    wait_for(lambda: len(site.paths()) == 4 and client.keys() == [failed])
    opened.set()
    worker.stop()

    assert site.counts() == {"/twice": 2, "/plain": 1, "/form": 1}
    assert [hit.body for hit in site.hits if hit.method == "POST"] == [b"q=x"]
    assert {"url": site.url("/form"), "job": 7} in project.items()
    assert worker.log.count("is skipped") == 3
    assert client.lrange(failed, 0, -1) == [b"no URL", b"\xff", b'{"a": 1}']


def test_a_sorted_set_goes_by_score_and_an_idle_spider_closes(project, web, client):
    site = web.site(other=page())
    client.zadd(KEY, {entry(site, f"/{score}"): score for score in range(20)})
    project.crawl(
        "fed",
        REDIS_START_URLS_AS_ZSET=True,
        REDIS_DECODE_RESPONSES=True,
        MAX_IDLE_TIME_BEFORE_CLOSE=1,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
        ITEM_PIPELINES={"scrapy_redis.pipelines.RedisPipeline": 300},
        STORMLIKE_STATUS_URL=project.settings["REDIS_URL"],
    )
    assert site.paths() == [f"/{score}" for score in reversed(range(20))]
    assert not client.keys(f"*{KEY}*")
    assert client.llen("fed:items") == 20


def test_two_workers_share_a_set_and_send_each_entry_once(project, web, client):
    sites = [web.site(other=page("/linked")) for _ in range(3)]
    project.configure(REDIS_START_URLS_AS_SET=True, STORMLIKE_LEASE="30s")
    workers = [project.start("crawl", "following") for _ in range(2)]
    wait_for(lambda: all("Spider opened" in worker.log for worker in workers))
    for number in range(30):
        client.sadd(KEY, *(entry(site, f"/{number}") for site in sites))
    wait_for(lambda: all(len(site.counts()) == 31 for site in sites) and not client.keys())
    for worker in workers:
        worker.stop()
    assert [len(site.paths()) for site in sites] == [31, 31, 31]


def test_a_kill_between_taking_and_storing_loses_nothing(project, web, client):
    site = web.site(other=page())
    client.rpush(KEY, *(entry(site, path) for path in ("/a", "/b", "/last")))
    project.run("crawl", "dying", code=-9, DIES=1)
    assert not client.exists(KEY) and not site.paths()

    worker = project.start("crawl", "dying")
    wait_for(lambda: len(site.paths()) == 3 and not client.keys())
    worker.stop()
    assert site.counts() == {"/a": 1, "/b": 1, "/last": 1}


def test_an_entry_whose_request_cannot_be_stored_stays_until_it_is_fetched(project, web, client):
    opened, held = gate()
    site = web.site({"/": held})
    client.rpush(KEY, site.url())
    first = project.start("crawl", "unstorable")
    wait_for(site.paths)
    leases = set()
    # It has been renewed twice, so it was not found safe to remove.
    wait_for(
        lambda: (
            leases.update(client.zrange(f"{{{KEY}}}:taken", 0, 0, withscores=True))
            or len(leases) > 2
        )
    )
    first.kill()
    opened.set()

    second = project.start("crawl", "unstorable")
    wait_for(lambda: not client.keys())
    second.stop()
    assert site.paths() == ["/", "/"]


def test_a_key_of_another_type_is_explained(project, client):
    client.sadd(KEY, "x")
    assert "Check REDIS_START_URLS_AS_SET" in project.run("crawl", "fed", code=None).log
    assert client.smembers(KEY) == {b"x"}


def test_the_crawl_outlasts_an_outage_of_redis(project, web, client, server):
    site = web.site(other=page())
    worker = project.start("crawl", "fed")
    wait_for(lambda: "Spider opened" in worker.log)
    running = server("redis")
    running.stop()
    wait_for(lambda: "cannot be read" in worker.log)
    running.start()
    client.rpush(KEY, entry(site, "/"))
    wait_for(site.paths)
    assert "Traceback" not in worker.stop().log
