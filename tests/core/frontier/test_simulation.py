"""Nothing lost, nothing early, whenever workers come, freeze and die."""

import asyncio
import os
from itertools import pairwise

import pytest

from tests.core.frontier.simulation import DELAY, EVERY_KIND, INTERVAL, LEASE, PLAIN, Worker, World

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "3")))


@pytest.fixture(autouse=True)
def _keep_the_exit_status(monkeypatch):
    monkeypatch.setattr("scrapy_stormlike.scheduler.ending.exit_with_failure", lambda status: None)


async def joining(world):
    for _ in range(3):
        if not world.run.ended:
            Worker(world)
        await world.linger(2)
    await world.finish()
    if set(world.site.kinds.values()) == {"plain"}:
        assert set(world.fetches.values()) == {1}


async def restarts(world):
    for _ in range(3):
        if not world.run.ended:
            Worker(world, steps=world.rng.randrange(150), holds=world.rng.random() < 0.3)
            await world.wait()
    await world.finish()


async def kills(world, holds=False):
    for _ in range(3):
        if not world.run.ended:
            Worker(world, steps=world.rng.randrange(250), holds=holds)
        await world.linger(2)
    if not world.run.ended:
        Worker(world, holds=holds)
    await world.finish()


async def kills_of_holders(world):
    await kills(world, holds=True)


async def freezes(world):
    workers = [Worker(world, holds=world.rng.random() < 0.3) for _ in range(2)]
    for _ in range(2):
        await world.linger(3)
        await world.rng.choice(workers).freeze(world.rng.uniform(0.5, 2) * LEASE)
    await world.finish()


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kinds", [PLAIN, EVERY_KIND], ids=["stored", "mixed"])
@pytest.mark.parametrize("mode", ["incremental", "continue", "replay"])
@pytest.mark.parametrize("story", [joining, restarts, kills, kills_of_holders, freezes])
def test_nothing_is_lost_and_nothing_is_early(story, mode, kinds, seed, tmp_path):
    check(story, mode, kinds, seed, tmp_path)


@pytest.mark.parametrize(
    ("story", "mode", "seed"),
    [
        (kills, "continue", 3),
        (kills, "incremental", 16),
        (kills, "incremental", 28),
        (kills_of_holders, "incremental", 9),
        (kills_of_holders, "incremental", 12),
    ],
)
def test_a_request_that_dies_in_a_peers_memory_is_sent_or_reported(story, mode, seed, tmp_path):
    check(story, mode, EVERY_KIND, seed, tmp_path)


def check(story, mode, kinds, seed, tmp_path):
    world = World(tmp_path, f"{mode} {seed}", mode, kinds)
    world.play(story)
    assert not world.errors
    assert not world.missing_at_success
    # A start request that cannot be stored is lost with its worker, and the run must say so.
    if world.site.kinds[world.site.urls[0]] != "unstorable" or world.outcome == "complete":
        assert world.site.items - world.items.keys() == set()
    pairs = [pair for requests in world.sent.values() for pair in pairwise(requests)]
    assert [
        (one, next_one) for one, next_one in pairs if next_one[0] - one[0] < DELAY - 0.002
    ] == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["plain", "unstorable"])
def test_an_incremental_run_fetches_a_page_again_only_when_it_is_due(kind, seed, tmp_path):
    async def story(world):
        for wait, times in [(0, 1), (INTERVAL / 2, 1), (INTERVAL / 2, 2)]:
            await asyncio.sleep(wait)
            Worker(world)
            await world.finish()
            assert world.fetches == dict.fromkeys(world.site.urls, times)

    World(tmp_path, seed, "incremental", [kind]).play(story)
