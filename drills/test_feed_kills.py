"""SIGKILLs and stops at random moments, with feeds of every kind."""

import random
import signal
import time

import pytest

from tests.e2e.test_feeds import FEEDS, TIMED, numbers
from tests.support.project import wait_for
from tests.support.sites import tree

PAGES = 1200
SPIDER = """
class Own(scrapy.Spider):
    name = "own"

    async def start(self):
        yield scrapy.Request({url!r})

    def parse(self, response):
        yield {{"n": int(response.url.rpartition("/")[2]), "text": "word " * 200}}
        yield from response.follow_all(css="a")
"""


@pytest.mark.parametrize("resume", ["replay", "continue"])
def test_feeds_are_whole_after_random_kills(project, web, resume):
    site, chance = web.site(tree(PAGES)), random.Random(1)
    feeds = {
        uri: options | {"batch_item_count": 90} if "batch_" in uri else options
        for uri, options in (FEEDS | TIMED).items()
    }
    project.spiders(SPIDER.format(url=site.url("/0")))
    project.configure(FEEDS=feeds, STORMLIKE_RESUME=resume)
    for turn in range(1, 9):
        process = project.start("crawl", "own")
        hits = len(site.hits)
        wait_for(lambda: len(site.hits) > hits and len(site.counts()) > 100 * turn)  # noqa: B023
        if turn % 2:  # The kill then comes while it closes.
            process.signal(signal.SIGTERM)
        time.sleep(chance.uniform(0, 0.5 if turn % 2 else 0.05))
        process.kill()
    project.run("crawl", "own")
    for uri in feeds:
        pattern = f"{uri.partition('%')[0]}*.{uri.partition('.')[2]}" if "%" in uri else uri
        found = numbers(*project.folder.glob(pattern))
        assert found.keys() == set(range(PAGES)), uri
        assert resume == "continue" or found.total() == PAGES, uri
