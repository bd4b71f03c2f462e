"""A project on each kind of status store, with each kind of spider."""

import pytest

from tests.support.servers import params
from tests.support.sites import follow_spider

KINDS = {
    "storm": {},
    "own": {},
    "own-leased": {"STORMLIKE_HOST_BUDGET": 1_000_000},  # With a budget, no worker goes solo.
    "own-incremental": {"STORMLIKE_MODE": "incremental"},
}
every_store = pytest.mark.parametrize("store", ["sqlite", *params("postgresql", "redis")])


def write_spider(project, kind, urls):
    storm = f"class Site(StormSpider):\n  name = 'site'\n  start_urls = {list(urls)!r}"
    project.spiders(storm if kind == "storm" else follow_spider(*urls, name="site"))
    project.configure(**KINDS[kind])


def use_store(project, server, store):
    if store != "sqlite":
        project.configure(STORMLIKE_STATUS_URL=server(store).url())
