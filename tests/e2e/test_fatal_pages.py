"""A page that kills the process is found and passed over, and no other is blamed."""

from tests.support.sites import follow_spider, tree

KILLER = """
import os

class Killer:
    def process_item(self, item):
        if item["url"].endswith("/7"):
            os.kill(os.getpid(), 9)
        return item
"""


def test_a_replay_gets_past_a_page_that_kills(project, web):
    site = web.site(tree(30))
    project.spiders(follow_spider(site.url("/0")) + KILLER)
    project.configure(ITEM_PIPELINES={"bot.spiders.Killer": 1})
    for _ in range(3):
        project.run("crawl", "own", "-o", "items.jsonl", code=-9)
    assert "failed: 1 (1 kills the process)" in project.crawl("own").log
    urls = [item["url"] for item in project.items()]
    assert sorted(urls) == sorted(site.url(path) for path in site.pages if path != "/7")
