"""What a start makes of the URLs that earlier starts stored."""

import pytest

from tests.support.sites import follow_spider, tree
from tests.support.web import Reply

SPIDER = "class Site(StormSpider):\n    name = 'site'\n"


def with_etags(pages):
    def answer(body):
        return lambda hit: Reply(body, 304 if hit.headers["If-None-Match"] else 200, {"ETag": "a"})

    return {path: answer(body) for path, body in pages.items()}


def urls(project, feed):
    return sorted(item["url"] for item in project.items(feed))


def everything(*sites):
    return sorted(site.url(path) for site in sites for path in site.pages)


def test_a_start_with_seeds_leaves_the_backlog_of_other_seeds(project, web):
    a, b = web.site(tree(40)), web.site(tree(6))
    project.spiders(SPIDER)
    feed = ("-O", "b.jsonl")
    project.run("crawl", "site", "-a", f"seeds={a.url('/0')}", *feed, CLOSESPIDER_PAGECOUNT=2)
    fetched = a.paths()
    for _ in range(2):
        log = project.run("crawl", "site", "-a", f"seeds={b.url('/0')}", *feed).log
        assert (urls(project, "b.jsonl"), a.paths()) == (everything(b), fetched)
        assert "of other seeds in the queue" in log and "is complete." in log
    project.run("crawl", "site")
    assert a.counts().keys() == a.pages.keys()
    assert set(b.counts().values()) == {2}


def test_changed_start_urls_leave_the_old_site_but_not_an_injected_one(project, web):
    old, new, injected = (web.site(tree(n)) for n in (40, 3, 3))
    project.spiders(f"{SPIDER}    start_urls = [{old.url('/0')!r}]")
    project.run("crawl", "site", CLOSESPIDER_PAGECOUNT=2)
    project.command("inject", injected.url("/0"))
    project.spiders(f"{SPIDER}    start_urls = [{new.url('/0')!r}]  # moved")
    project.crawl("site")
    assert urls(project, "items.jsonl") == everything(new, injected)


@pytest.mark.parametrize("spider", ["site", "own"])
def test_an_overwritten_feed_holds_every_page(project, web, spider):
    site = web.site(with_etags(tree(8)))
    project.spiders(f"{SPIDER}    start_urls = [{site.url('/0')!r}]{follow_spider(site.url('/0'))}")
    project.configure(STORMLIKE_INDEX_URL="sqlite:///index.db")
    project.run("crawl", spider)
    assert "not due" not in project.run("crawl", spider, "-O", "all.jsonl").log
    assert urls(project, "all.jsonl") == everything(site)
    assert set(site.counts().values()) == {2}
    project.run("crawl", spider, "-O", "due.jsonl", STORMLIKE_FETCH_INTERVAL="1d")
    assert urls(project, "due.jsonl") == []


def test_a_feed_that_begins_in_a_resumed_run_holds_every_page(project, web):
    site = web.site(tree(20))
    project.spiders(f"{SPIDER}    start_urls = [{site.url('/0')!r}]")
    project.run("crawl", "site", CLOSESPIDER_PAGECOUNT=3)
    project.run("crawl", "site", "-O", "all.jsonl")
    assert urls(project, "all.jsonl") == everything(site)


def test_an_index_that_was_deleted_fills_at_the_next_start(project, web):
    site = web.site(with_etags(tree(5)))
    project.command("crawl", site.url("/0"))
    for file in project.folder.glob(".scrapy/stormlike/index.db*"):
        file.unlink()
    project.command("crawl")
    assert sorted(project.export("--documents")) == everything(site)
