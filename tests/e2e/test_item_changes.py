"""What changed, night after night, in real processes."""

import json
import threading

import pytest

from tests.support.project import wait_for
from tests.support.web import Reply, page, redirect

SPIDERS = """
    import json, os, signal
    from pathlib import Path
    from scrapy_stormlike.signals import item_changed

    class Shop(scrapy.Spider):
        name = "shop"

        async def start(self):
            if self.settings.get("BREAK") == "start":
                raise ValueError("no start")
            yield {"sku": "own", "tags": {"a", "b", "c"}}
            yield scrapy.Request(self.settings["SITE"], dont_filter=True)

        def parse(self, response):
            if response.text.startswith("{"):
                yield json.loads(response.text)
            else:
                yield from response.follow_all(css="a")

    class Hooks:
        @classmethod
        def from_crawler(cls, crawler):
            hooks = cls()
            hooks.dies = crawler.settings.get("BREAK") == "report"
            crawler.signals.connect(hooks.changed, item_changed)
            return hooks

        def process_item(self, item):
            if item.get("poison"):
                raise ValueError("poison")
            return item

        async def changed(self, change, key, item, fields, spider):
            if self.dies:
                os.kill(os.getpid(), signal.SIGKILL)
            with Path("signals.jsonl").open("a") as file:
                print(json.dumps({"change": change, "key": key, "item": item, "fields": fields}), file=file)
"""


def product(sku, price=1, **more):
    return json.dumps({"sku": sku, "price": price, **more})


class Shop:
    def __init__(self, project, site):
        self.project, self.site, self.pages, self.read = project, site, site.pages, 0

    def stock(self, skus, listing="/"):
        self.pages[listing] = page(*(f"/p/{sku}" for sku in skus))
        self.pages |= {f"/p/{sku}": product(sku) for sku in skus}

    def changes(self):
        lines = self.project.items("changes.jsonl")
        self.lines, self.read = lines[self.read :], len(lines)
        return sorted(f"{line['change']} {line['key']}" for line in self.lines)

    def night(self, **settings):
        self.log = self.project.run("crawl", "shop", **settings).log
        return self.changes()

    def hold(self, path):
        """Keep a page waiting until the returned event is set."""
        go, body = threading.Event(), self.pages[path]
        self.pages[path] = lambda hit: go.wait(60) and body
        self.site.hits.clear()
        return go


@pytest.fixture
def shop(project, web):
    site = web.site()
    project.spiders(SPIDERS)
    project.configure(
        SITE=site.url(),
        RETRY_ENABLED=False,
        ITEM_PIPELINES={"bot.spiders.Hooks": 1},
        STORMLIKE_ITEM_KEY="sku",
        STORMLIKE_CHANGES_FEED="changes.jsonl",
    )
    return Shop(project, site)


def each(change, keys):
    return [f"{change} {key}" for key in keys]


def test_nights_of_a_shop(shop, project):
    shop.stock("abcdefg")
    shop.stock("hi", "/more")
    shop.pages["/"] = page(*(f"/p/{sku}" for sku in "abcdefg"), "/more", "/dead", "/keyless")
    shop.pages |= {"/keyless": '{"name": "x"}', "/p/g": redirect("/g/"), "/g/": product("g")}
    assert shop.night() == each("new", [*"abcdefghi", "own"])
    assert "'stormlike/skipped/changes: item without a key': 1" in shop.log

    before = dict(shop.pages)
    shop.pages["/"] = shop.pages["/"].replace("/p/b", "/p/n")
    shop.pages |= {
        "/p/n": product("n"),
        "/p/a": product("a", 2),
        "/p/c": Reply("", 410),
        "/p/d": Reply("", 500),
        "/p/e": "{ the callback raises",
        "/p/f": product("f", poison=True),
        "/p/g": Reply("", 404),
    }
    assert shop.night() == ["changed a", "gone b", "gone c", "gone g", "new n"]
    assert {"price": [1, 2]} in [line["fields"] for line in shop.lines]

    shop.pages |= {"/more": Reply("", 500), "/p/a": Reply("", 404)}
    assert shop.night() == ["gone a"]
    assert "one that led to it, failed': 5" in shop.log
    assert project.items("signals.jsonl") == project.items("changes.jsonl")

    shop.pages |= before
    assert shop.night() == ["gone n", "new a", "new b", "new c", "new g"]


def test_runs_that_miss_items_say_nothing_is_gone(shop):
    shop.stock("abc")
    shop.night()
    assert shop.night(BREAK="start", code=None) == []
    shop.stock("a")
    assert shop.night(CLOSESPIDER_PAGECOUNT=1) == []
    shop.pages["/robots.txt"] = "User-agent: *\nDisallow: /p/b"
    shop.stock("ab")
    assert shop.night(ROBOTSTXT_OBEY=True) == ["gone c"]


@pytest.mark.parametrize(
    "resume", [{}, {"STORMLIKE_RESUME": "continue"}, {"STORMLIKE_FRESH": 1}], ids=str
)
def test_kills_in_the_crawl_and_in_the_report(shop, project, resume):
    project.configure(**resume)
    shop.stock("abcz")
    shop.night()
    shop.stock("abdz")
    shop.pages["/p/a"] = product("a", 2)
    go = shop.hold("/p/z")
    process = project.start("crawl", "shop", LOG_LEVEL="DEBUG")
    wait_for(lambda: process.log.count("Scraped from") >= 4)
    process.kill()
    go.set()
    project.run("crawl", "shop", BREAK="report", code=-9)
    assert shop.night() == ["changed a", "gone c", "new d"]
    assert project.items("signals.jsonl") == project.items("changes.jsonl")


@pytest.mark.parametrize("shared", [{}, {"STORMLIKE_CRAWL": "one"}], ids=["runs", "workers"])
def test_starts_that_overlap_report_each_change_once(shop, project, shared):
    project.configure(**shared)
    shop.stock("abcz")
    shop.night()
    shop.stock("abdz")
    go = shop.hold("/p/z")
    processes = [project.start("crawl", "shop") for _ in range(2)]
    wait_for(
        lambda: all("Spider opened" in p.log for p in processes) and shop.site.counts()["/p/z"]
    )
    go.set()
    for process in processes:
        process.wait()
    assert shop.changes() == ["gone c", "new d"]


def test_incremental_pages_keep_their_items_until_they_are_read_again(shop, project):
    project.configure(STORMLIKE_MODE="incremental", STORMLIKE_CONDITIONAL_GET=True)
    shop.stock("abcd")
    shop.pages["/p/a"] = lambda hit: (
        Reply("", 304) if hit.headers["If-None-Match"] else Reply(product("a"), 200, {"ETag": "1"})
    )
    assert shop.night() == each("new", [*"abcd", "own"])
    shop.pages |= {"/p/b": product("b", 2), "/p/c": Reply("", 404), "/p/d": Reply("", 500)}
    assert shop.night() == []
    project.command("requeue", "--status", "FETCHED")
    assert shop.night() == ["changed b", "gone c"]
    assert "'downloader/response_status_count/304': 1" in shop.log


def test_a_document_changes_with_its_page_and_not_with_each_fetch(shop, project):
    project.configure(STORMLIKE_ITEM_KEY="url", ITEM_PIPELINES={}, STORMLIKE_ADAPTIVE=True)
    shop.pages |= {"/": page("/a"), "/a": page(text="old")}
    project.command("crawl", shop.site.url())
    assert len(shop.changes()) == 2
    shop.pages["/a"] = page(text="new")
    project.command("requeue", "--all")
    project.command("crawl", shop.site.url())
    assert shop.changes() == [f"changed {shop.site.url('/a')}"]
    assert shop.lines[0]["fields"]["text"] == ["old", "new"]


def test_a_continuous_run_reports_as_it_goes(shop, project):
    shop.stock("a")
    process = project.start(
        "crawl",
        "shop",
        STORMLIKE_CONTINUOUS=True,
        STORMLIKE_FETCH_INTERVAL=1,
        STORMLIKE_CHANGES_FEED="out/%(name)s.jsonl",
    )
    wait_for(lambda: len(project.items("out/shop.jsonl")) == 2)
    shop.pages["/p/a"] = product("a", 2)
    wait_for(lambda: len(project.items("out/shop.jsonl")) == 3)
    process.stop()
    assert [line["fields"] for line in project.items("out/shop.jsonl")[2:]] == [{"price": [1, 2]}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"STORMLIKE_ITEM_KEY": ""}, "STORMLIKE_CHANGES_FEED needs STORMLIKE_ITEM_KEY"),
        ({"STORMLIKE_CHANGES_FEED": "scrapy.cfg/changes.jsonl"}, "cannot be written"),
    ],
)
def test_wrong_settings_stop_the_crawl_before_it_fetches(shop, project, settings, message):
    log = project.run("crawl", "shop", code=1, **settings).log
    assert message in log and "Traceback" not in log
    assert shop.site.paths() == []
