"""Runs are played into a real store, on a clock of their own."""

import itertools
import json
import random

import pytest

from scrapy_stormlike.core.policy.transitions import status_for
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.sinks.changes import absence, ledger
from scrapy_stormlike.sinks.changes.absence import READ, Absences, find_failures
from scrapy_stormlike.sinks.changes.history import MOST_SIGHTINGS, Sighting
from scrapy_stormlike.sinks.changes.items import comparable, key_of
from scrapy_stormlike.sinks.changes.ledger import Ledger, Scraped
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.utils.urls import digest, url_key
from tests.contract.stores import ODD_TEXTS, backend, connect, fresh_url  # noqa: F401


class Crawl:
    """A night is a dict from a trail, such as "/ /list /page", to items or an HTTP status."""

    def __init__(self, items, pages, path):
        self.items, self.pages, self.path = items, pages, path
        self.clock = itertools.count(1000, 1000)
        self.read = 0

    def begin(self, fields=("id",)):
        self.fields, self.ledger = fields, Ledger(fields, f"run{next(self.clock)}")
        self.ledger.started = next(self.clock)
        self.ledger.join(self.items)
        self.pages.reset()

    def fetch(self, night):
        for steps, result in night.items():
            trail = [None if s == "..." else f"http://a.example{s}" for s in steps.split()]
            at, key = next(self.clock), url_key(trail[-1])
            http, items = (result, []) if isinstance(result, int) else (200, result)
            row = UrlRecord(key, "a", trail[-1], status_for(http), private={"http": http, "at": at})
            row.private |= {READ: at} if http == 200 else {}
            row.private |= {"seed": True} if len(trail) == 1 else {}
            row.metadata = {"url.path": [url for url in trail[:-1] if url]}
            self.pages.add([row])
            items = [item if isinstance(item, dict) else {"id": item} for item in items]
            seen = [Sighting(digest(comparable(item)), at, key, trail) for item in items]
            keys = [key_of(item, self.fields) for item in items]
            self.ledger.record(self.items, map(Scraped, keys, map(json.dumps, items), seen))

    def send(self, store):
        while changes := self.ledger.send(store, self.path):
            self.ledger.mark_sent(store, list(changes))

    def finish(self, complete=True, store=None):
        store, absences = store or self.items, None
        self.send(store)
        if complete:
            failures = find_failures(self.pages, self.ledger.started)
            self.ledger.date_failures(store, failures)
            absences = Absences(failures, self.pages.get, self.ledger.started)
        self.counts = self.ledger.settle_all(store, absences, is_batch=True).counts
        self.send(store)
        self.ledger.unlock(store)
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        self.lines, self.read = [json.loads(line) for line in lines[self.read :]], len(lines)
        return sorted(f"{line['change']} {line['key']}" for line in self.lines)

    def run(self, night, complete=True, **options):
        self.begin(**options)
        self.fetch(night)
        return self.finish(complete)


@pytest.fixture
def crawl(tmp_path):
    url = f"sqlite:///{tmp_path}/status.db"
    with open_store(url, "items", {}) as items, open_store(url, "pages", {}) as pages:
        yield Crawl(items, pages, tmp_path / "changes.jsonl")


def test_on_every_store(connect, tmp_path):  # noqa: F811
    crawl = Crawl(connect("items"), connect("pages"), tmp_path / "changes.jsonl")
    odd = {"id": "odd \0 \ud800", "texts": ODD_TEXTS, "big": 2**70}
    first = {"/": [odd, {"id": 1, "price": 1, "went": 1}, 2], "/ /a": [3]}
    assert crawl.run(first) == ["new 1", "new 2", "new 3", f"new {odd['id']}"]
    assert odd in [line["item"] for line in crawl.lines]
    crawl.run({"/": [odd, {"id": 1, "price": 2, "came": 1}], "/ /a": 500})
    assert sorted(crawl.lines, key=lambda line: line["key"]) == [
        {
            "change": "changed",
            "key": 1,
            "item": {"id": 1, "price": 2, "came": 1},
            "fields": {"price": [1, 2], "went": [1, None], "came": [None, 1]},
        },
        {"change": "gone", "key": 2, "item": {"id": 2}, "fields": {}},
    ]
    assert len(list(crawl.items.scan())) == 3
    crawl.begin()
    crawl.fetch({"/": [2]})
    crawl.ledger.settle_news(crawl.items, next(crawl.clock), continuous=True)
    assert [c["change"] for c in crawl.ledger.send(crawl.items, None).values()] == ["new"]


SHOP = {"/": [], "/ /a": [], "/ /a /p/1": [1], "/ /a /p/2": [2], "/ /b": [], "/ /b /p/3": [3]}


def shop(*without, **changed):
    kept = {k: v for k, v in SHOP.items() if not set(k.split()) & set(without)}
    return {k: changed.get(k.split()[-1].replace("/", ""), v) for k, v in kept.items()}


@pytest.mark.parametrize(
    ("night", "gone"),
    [
        (shop("/p/1"), [1]),
        (shop("/a"), [1, 2]),
        (shop(p1=404, p2=410), [1, 2]),
        (shop(p1=[]), [1]),
        (shop(p1=500), []),
        (shop(p1=304), []),
        (shop("/p/2", p1=403), [2]),
        (shop("/p/1", "/p/2", "/p/3", a=503), [3]),
        (shop("/p/1") | {"/ /dead": 404, "/ /broken": 500}, [1]),
        (shop("/p/1") | {"/ /a /p/4": 404}, [1]),
        ({"/": 500}, []),
        ({"/": 404}, []),
    ],
)
def test_what_is_gone_however_long_it_lasts(crawl, night, gone):
    crawl.run(SHOP)
    assert crawl.run(night) == [f"gone {n}" for n in gone]
    assert [crawl.run(night) for _ in range(3)] == [[]] * 3
    assert crawl.run(SHOP) == [f"new {n}" for n in gone]


def test_a_listing_that_is_not_found_is_believed_on_the_third_night(crawl):
    crawl.run(SHOP)
    assert [crawl.run(shop("/p/3", b=404)) for _ in range(3)] == [[], [], ["gone 3"]]


def test_a_failure_is_followed_back_through_redirects(crawl):
    crawl.run(SHOP)
    crawl.begin()
    crawl.fetch(shop(p1=302) | {"/ /a /p/1 /x/y/z": 500})
    [row] = crawl.pages.get([url_key("http://a.example/p/1")]).values()
    row.metadata["_redirTo"] = ["http://a.example/x/y/z"]
    crawl.pages.update([row])
    assert crawl.finish() == []
    assert crawl.counts == {"item missing, but its page, or one that led to it, failed": 1}


@pytest.mark.parametrize("url", ["/p/{n}?t={t}", "/p?id={n}&t={t}x&sig=x{t}", "/{t}/p/{n}"])
def test_tokens_do_not_hide_a_failure_nor_hold_others_for_ever(crawl, url):
    def night(t, *results):
        return {"/": []} | {f"/ {url.format(n=n, t=t)}": r for n, r in enumerate(results)}

    crawl.run(night(0, [0], [1], [2]))
    assert crawl.run(night(1, [0], 500, [2])) == []
    later = [change for t in range(2, 7) for change in crawl.run(night(t, [0], 500))]
    assert later == ["gone 2"]


def test_a_failure_in_the_part_of_a_trail_that_was_cut(crawl):
    whole = {"/": [], "/ /dead": 500, "/ /a": [1, 2], "/ ... /y/y": [], "/ ... /y/y /z/z": [3]}
    crawl.run(whole)
    for _ in range(4):
        assert crawl.run({"/": [], "/ /dead": 500, "/ /a": 500}) == []
    assert crawl.run({"/": [], "/ /dead": 500, "/ /a": [1, 2]}) == ["gone 3"]


def test_an_item_that_moves_is_not_gone(crawl):
    crawl.run({"/1": [1, 2], "/1 /2": [3, 4]})
    assert crawl.run({"/1": [0, 1], "/1 /2": 500}) == ["new 0"]
    assert crawl.run({"/1": [0, 1], "/1 /2": [2, 3], "/1 /2 /3": [4]}) == []
    assert crawl.run({"/1": [0], "/1 /2": 500}) == ["gone 1"]


def test_an_item_whose_page_now_needs_another_that_fails(crawl):
    crawl.run(SHOP)
    assert crawl.run(shop(p1=[]) | {"/ /a /p/1 /api/stock/1": 500}) == []


def test_too_many_failures_to_follow(crawl, monkeypatch):
    monkeypatch.setattr(absence, "MOST_FAILURES", 2)
    crawl.run(SHOP)
    night = shop("/p/1", p2=404) | {f"/ /x/y/{n}": 500 for n in range(9)}
    assert crawl.run(night) == ["gone 2"]


@pytest.mark.parametrize("pages", [1, 2, 3 * MOST_SIGHTINGS])
def test_items_that_share_a_key_do_not_flap(crawl, pages):
    shuffle = random.Random(pages).shuffle
    items = [{"id": 1, "n": n} for n in range(max(2, pages))]
    reports = []
    for _ in range(6):
        shuffle(items)
        reports += crawl.run({f"/{n}": items[n::pages] for n in range(pages)})
        assert crawl.counts["repeated item key"] == min(len(items), MOST_SIGHTINGS) - 1
    assert reports == ["new 1"]
    assert crawl.run({"/0": [{"id": 1, "n": -1}]}) == ["changed 1"]
    assert crawl.run({"/0": []}) == ["gone 1"]


def test_runs_that_are_abandoned_or_incomplete(crawl):
    crawl.run({"/": [{"id": 1, "n": 1}, 2]})
    crawl.begin()
    crawl.fetch({"/": [{"id": 1, "n": 2}, 3, 4]})
    assert crawl.run({"/": [{"id": 1, "n": 2}, 2, 3]}) == ["changed 1", "new 3"]
    assert crawl.run({"/": [5]}, complete=False) == ["new 5"]
    assert crawl.run({"/": [3]}) == ["gone 1", "gone 2", "gone 5"]
    assert len(list(crawl.items.scan())) == 1


def test_a_slow_run_does_not_undo_one_that_overtook_it(crawl):
    crawl.run({"/": [{"id": 1, "n": 1}]})
    with open_store(f"sqlite:///{crawl.path.parent}/status.db", "other", {}) as pages:
        fast = Crawl(crawl.items, pages, crawl.path.with_name("fast"))
        fast.clock = crawl.clock
        crawl.begin()
        crawl.fetch({"/": [{"id": 1, "n": 1}]})
        assert fast.run({"/": [{"id": 1, "n": 2}, 2]}) == ["changed 1", "new 2"]
    assert crawl.finish() == []


def test_another_key_starts_over(crawl, caplog):
    night = {"/": [{"id": 1, "size": "s"}]}
    crawl.run(night)
    assert crawl.run(night, fields=["id", "size"]) == ["new [1, 's']"]
    assert "starts over" in caplog.text
    assert crawl.run(night, fields=["size", "id"]) == []
    assert len(list(crawl.items.scan())) == 1


def test_there_is_one_reporter(crawl):
    one, other = Ledger(["id"], "a"), Ledger(["id"], "b")
    assert one.lock(crawl.items) and not other.lock(crawl.items)
    one.unlock(crawl.items)
    assert other.lock(crawl.items)


class Killed(Exception):
    pass


class Dying:
    """A store whose user is killed at its nth step, counting before and after each call."""

    def __init__(self, store, steps):
        self._store, self._steps = store, steps

    def _step(self):
        self._steps -= 1
        if self._steps < 0:
            raise Killed

    def __getattr__(self, name):
        found = getattr(self._store, name)
        if name not in {"update", "delete", "put_values", "delete_values"}:
            return found

        def call(*args):
            self._step()
            result = found(*args)
            self._step()
            return result

        return call


@pytest.mark.parametrize("replays", [False, True])
def test_a_kill_at_any_step_neither_loses_nor_doubles_a_line(crawl, monkeypatch, replays):
    monkeypatch.setattr(ledger, "BATCH", 2)
    night = {"/": [{"id": 1, "n": 1}, 2, 5, 6]}
    for steps in itertools.count():
        crawl.items.reset()
        crawl.run({"/": [1, 2, 3, 4]})
        crawl.begin()
        crawl.fetch(night)
        try:
            crawl.finish(store=Dying(crawl.items, steps))
            break
        except Killed:
            if replays:
                crawl.pages.reset()
                crawl.fetch(night)
        assert crawl.finish() == ["changed 1", "gone 3", "gone 4", "new 5", "new 6"]
        assert len(list(crawl.items.scan())) == 4
    assert steps > 20
