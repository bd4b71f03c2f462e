"""Stores that go back, clocks that jump and stores that are far away, in the simulation."""

import asyncio
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

from scrapy_stormlike.core.frontier.records import MARKS
from scrapy_stormlike.core.policy.selection import Selection
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.utils.urls import host_of
from tests.core.frontier.simulation import DELAY, EVERY_KIND, PLAIN, Worker, World


@pytest.fixture(autouse=True)
def _keep_the_exit_status(monkeypatch):
    monkeypatch.setattr("scrapy_stormlike.scheduler.ending.exit_with_failure", lambda status: None)


def gaps(world):
    return [b[0] - a[0] for requests in world.sent.values() for a, b in pairwise(requests)]


def check(world):
    assert not world.errors
    assert world.outcome == "complete"
    assert world.site.items - world.items.keys() == set()
    assert min(gaps(world)) > DELAY - 0.002


async def until_fetched(world, count):
    while world.fetches.total() < count:
        await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    ("mode", "kinds", "workers", "kept", "far"),
    [
        ("incremental", PLAIN, 1, 0, False),
        ("incremental", PLAIN, 2, 2, True),
        ("incremental", EVERY_KIND, 2, 2, False),
        ("replay", EVERY_KIND, 1, 2, False),
        ("replay", PLAIN, 1, 0, True),
        ("continue", EVERY_KIND, 2, 2, True),
    ],
)
def test_a_store_that_goes_back_loses_no_page(mode, kinds, workers, kept, far, tmp_path):
    async def story(world):
        world.store.is_remote = far
        team = [Worker(world) for _ in range(workers)]
        await until_fetched(world, kept)
        with closing(sqlite3.connect(":memory:")) as snapshot:
            world.store._db._connection.backup(snapshot)
            await until_fetched(world, 9)
            snapshot.backup(world.store._db._connection)
        await world.finish()
        assert any(w.crawler.stats.get_value("stormlike/store/rollbacks") for w in team)

    world = World(tmp_path, mode, mode, kinds)
    world.play(story)
    check(world)


def test_a_write_that_is_repeated_is_no_rollback(tmp_path):
    async def story(world):
        swap = world.store.swap_value

        def swap_marks_twice(name, *args):
            if name.startswith(MARKS):
                swap(name, *args)
            return swap(name, *args)

        world.store.swap_value = swap_marks_twice
        worker = Worker(world)
        await world.finish()
        assert not worker.crawler.stats.get_value("stormlike/store/rollbacks")

    world = World(tmp_path, 1, "incremental", PLAIN)
    world.play(story)
    check(world)


def test_a_clock_that_jumps_cuts_no_pause_short(tmp_path):
    async def story(world):
        first = Worker(world)
        await until_fetched(world, 1)
        [host] = world.sent
        first.pacer.pace(host).pause(40, began := world.loop.time(), "HTTP 429")
        Worker(world)
        await asyncio.sleep(3)
        now = world.store._db.now
        world.store._db.now = lambda: now() + 3_600_000
        await world.finish()
        assert world.sent[host][1][0] >= began + 40

    world = World(tmp_path, 1, "incremental", PLAIN)
    world.play(story)
    check(world)


def test_a_chain_takes_few_commits_on_a_distant_store(tmp_path):
    async def story(world):
        world.store.is_remote = True
        worker = Worker(world)
        await world.finish()
        assert worker.crawler.stats.get_value("stormlike/store/commits") <= 10

    world = World(tmp_path, 1, "incremental", PLAIN)
    site = world.site
    site.urls = urls = [f"http://h.test/{n}" for n in range(30)]
    site.kinds, site.items = dict.fromkeys(urls, "plain"), set(urls)
    site.links = {url: [urls[0], *urls[n + 1 : n + 2]] for n, url in enumerate(urls)}
    world.play(story)
    check(world)
    assert set(world.fetches.values()) == {1}


def test_rows_that_are_passed_over_take_no_turns(tmp_path):
    async def story(world):
        [url] = world.site.urls[:1]
        rows = [UrlRecord(f"{n:032x}", host_of(url), f"{url}/{n}", due=0) for n in range(3000)]
        world.store.add(rows)
        worker = Worker(world)
        worker.frontier._selection = Selection({"-status": ["DISCOVERED"]})
        await world.wait()
        assert not world.sent
        assert worker.crawler.stats.get_value("stormlike/store/queries") < 20

    World(tmp_path, 1, "incremental", PLAIN).play(story)
