"""The differential suite with more seeds, other ways to resume, a named store and two workers."""

import pytest

from tests.differential.nights import KINDS, browser_settings, compare
from tests.support.chromium import chromium  # noqa: F401

# What callbacks sum up on the spider, only replay can restore.
STORABLE = [kind for kind in KINDS if kind != "totals"]


@pytest.mark.parametrize("seed", range(1, 5))
def test_replay(tmp_path, web, seed):
    compare(tmp_path, web, KINDS, kills=[seed], seed=seed)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_alone_is_killed_in_full_flight(tmp_path, web, kind):
    compare(tmp_path, web, [kind], kills=[2])


@pytest.mark.parametrize("seed", range(1, 4))
def test_continue(tmp_path, web, seed):
    settings = {"STORMLIKE_RESUME": "continue"}
    compare(tmp_path, web, STORABLE, kills=[seed], seed=seed, exact=False, **settings)


@pytest.mark.parametrize("resume", ["replay", "continue"])
def test_scrapy_playwright(tmp_path, web, chromium, resume):  # noqa: F811
    settings = browser_settings(chromium) | {"STORMLIKE_RESUME": resume}
    compare(tmp_path, web, ["playwright"], kills=[2], exact=resume == "replay", **settings)


def test_a_named_store(tmp_path, web):
    compare(tmp_path, web, KINDS, kills=[0, 2], STORMLIKE_STATUS_URL="sqlite:///status.db")


@pytest.mark.parametrize("kills", [0, 1])
def test_two_workers(tmp_path, web, kills):
    settings = {"STORMLIKE_STATUS_URL": "sqlite:///status.db"}
    compare(tmp_path, web, STORABLE, kills=[kills], exact=False, workers=2, **settings)
