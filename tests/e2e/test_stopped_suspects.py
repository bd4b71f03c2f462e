import signal

from scrapy_stormlike.core.suspects import Suspects
from tests.support.sites import tree

SPIDER = """
import asyncio, os, signal

class Slow(scrapy.Spider):
    name = "slow"
    start_urls = [{url!r}]

    async def parse(self, response):
        os.kill(os.getpid(), signal.SIGTERM)
        while self.crawler.engine.running:
            await asyncio.sleep(0.1)
        await asyncio.sleep(0.3)
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_kill_that_follows_a_stop_blames_no_page(project, web):
    project.spiders(SPIDER.format(url=web.site(tree(1)).url("/0")))
    for _ in range(2):
        project.start("crawl", "slow").wait(-signal.SIGKILL)
    [folder] = project.folder.glob(".scrapy/stormlike/suspects/*")
    assert list(Suspects(folder).deaths.values()) == [0]
