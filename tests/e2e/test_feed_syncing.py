"""Feeds are on disk, and not only flushed, before their run ends."""

from tests.support.sites import follow_spider, tree

SPY = """
import os
from scrapy_stormlike.core.frontier import runs

fsync, note_end, synced = os.fsync, runs.note_end, set()

def spy_on_fsync(file):
    status = os.fstat(file if isinstance(file, int) else file.fileno())
    synced.add((status.st_ino, status.st_size))
    fsync(file)

def spy_on_end(*args):
    for name in ("items.jsonl", "items.json"):
        status = os.stat(name)
        print(name, (status.st_ino, status.st_size) in synced)
    note_end(*args)

os.fsync, runs.note_end = spy_on_fsync, spy_on_end
"""


def test_whole_feeds_are_synced_by_the_end_of_the_run(project, web):
    site = web.site(tree(3))
    project.spiders(follow_spider(site.url("/0")) + SPY)
    out = project.crawl("own", "-o", "items.json").out
    assert out.splitlines() == ["items.jsonl True", "items.json True"]
