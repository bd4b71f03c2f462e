import asyncio

import pytest
from scrapy import Request
from scrapy.settings import Settings

from scrapy_stormlike.fetching import dns
from scrapy_stormlike.fetching.concurrency import Concurrency

SECOND = 4


class Downloader:
    def __init__(self, sockets=600, limit=16):
        settings = Settings({"CONCURRENT_REQUESTS": limit, "CONCURRENT_REQUESTS_PER_DOMAIN": 2})
        self.streaming = set()
        self.concurrency = Concurrency(
            settings, sockets, lambda request: request not in self.streaming, lambda: None
        )

    def send(self, host, **meta):
        """The request, or None if it has to wait."""
        request = Request(f"http://{host}/", meta=meta)
        self.concurrency.enter(request, host)
        if not self.concurrency.has_socket_for(request):
            return None
        self.concurrency.note_sent(request)
        return request

    def end(self, request, **how):
        self.concurrency.note_end(request, **how)
        self.concurrency.leave(request)

    def wait(self, looks):
        for _ in range(looks):
            self.concurrency.look()

    def try_hosts(self, count):
        sent = 0
        for n in range(count):
            sent += bool(self.send(f"more{n}"))
            self.wait(n % 50 == 49)
        return sent

    def swamp(self):
        requests = [self.send(f"dead{n}") for n in range(16)]
        self.wait(4 * SECOND)
        return requests


@pytest.fixture(autouse=True)
def no_timers(monkeypatch):
    loop = asyncio.new_event_loop()
    monkeypatch.setattr(asyncio, "get_running_loop", lambda: loop)
    yield
    loop.close()


def test_slow_hosts_and_long_downloads_keep_their_places():
    downloader = Downloader()
    downloader.end(downloader.send("known"), answered=True)
    downloader.send("known")
    downloader.streaming.add(downloader.send("large"))
    downloader.wait(10 * SECOND)
    downloader.send("new")
    downloader.wait(3 * SECOND)
    assert not downloader.concurrency.uncounted


def test_one_host_that_hangs_frees_only_its_own_places():
    downloader = Downloader()
    requests = {downloader.send("dead"), downloader.send("dead")}
    downloader.wait(4 * SECOND)
    downloader.send("new")
    assert set(downloader.concurrency.uncounted) == requests
    assert downloader.concurrency.sated_hosts() == {"dead"}


def test_among_many_that_hang_new_hosts_are_tried_aside_until_a_page_comes():
    downloader = Downloader()
    concurrency = downloader.concurrency
    downloader.swamp()
    assert downloader.try_hosts(300) == 300
    assert not concurrency.is_full()
    downloader.end(downloader.send("live"), answered=True, page=False)
    first = downloader.send("live")
    assert first in concurrency.uncounted and downloader.send("live") is None
    downloader.end(first, answered=True)
    assert downloader.send("live") not in concurrency.uncounted
    assert len(concurrency.uncounted) == 316


def test_hosts_that_hang_leave_sockets_for_the_others():
    downloader = Downloader(sockets=100)
    downloader.end(downloader.send("live"), answered=True)
    downloader.swamp()
    assert downloader.try_hosts(300) == 100 - 16 - 16
    assert all(downloader.send("live") for _ in range(16))
    assert downloader.send("live") is None


def test_a_host_that_timed_out_is_aside_at_once_and_back_when_it_answers():
    downloader = Downloader()
    request = downloader.send("flaky")
    downloader.wait(SECOND)
    downloader.end(request)
    request = downloader.send("flaky")
    assert request in downloader.concurrency.uncounted
    downloader.end(request, answered=True)
    downloader.send("flaky")
    assert not downloader.concurrency.uncounted


def test_a_lowered_limit_holds_for_slow_hosts():
    downloader = Downloader(limit=2)
    requests = {downloader.send("slow"), downloader.send("slower")}
    downloader.wait(15 * SECOND)
    assert not downloader.concurrency.uncounted
    downloader.wait(SECOND)
    assert set(downloader.concurrency.uncounted) == requests


def test_the_users_limit_always_holds_for_a_proxy():
    downloader = Downloader()
    for n in range(16):
        downloader.send(f"slow{n}", proxy="http://proxy")
    downloader.wait(100 * SECOND)
    assert downloader.concurrency.is_full() and not downloader.concurrency.uncounted


def test_one_slow_host_lets_no_others_past_the_limit():
    downloader = Downloader()
    requests = {downloader.send("slow") for _ in range(8)}
    downloader.wait(4 * SECOND)
    downloader.send("new")
    assert set(downloader.concurrency.uncounted) == requests


def test_a_host_whose_name_hangs_is_set_aside(monkeypatch):
    downloader, request = Downloader(), Request("http://lame/")
    monkeypatch.setitem(dns.pending, "lame", 1)
    downloader.concurrency.enter(request, "lame")
    downloader.concurrency.enter(Request("http://waiting/"), "waiting")
    downloader.wait(4 * SECOND)
    assert set(downloader.concurrency.uncounted) == {request}
