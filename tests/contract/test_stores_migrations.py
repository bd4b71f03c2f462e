"""Migrations on every store. tests/released has them on what the last release really wrote."""

import os
import subprocess
import sys
import time
from functools import partial

import pytest

from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.stores import migrations, open_store
from scrapy_stormlike.stores.formats import CURRENT, FORMAT, Format
from scrapy_stormlike.stores.liveness import this_machine
from tests.contract.stores import HOUR, row, together

OLD = Format(1, 1)
SEED = {"seed": True}
OWN = {"profile": {"ready_made": False}}
CRAWLS = {
    "injected": (OWN, row(1, private=SEED)),
    "injected before any run": ({}, row(1, private=SEED)),
    "ready-made": ({"profile": {"ready_made": True}}, row(1, private=SEED)),
    "start request": (OWN, row(1, private=SEED, request="{}")),
    "start request in memory": (OWN, row(1, private=SEED | {"local": True})),
    "link": (OWN, row(1)),
}
_urls = {}


class Old:
    """A database in format 1."""

    def __init__(self, url):
        self.open = partial(open_store, url, settings={})
        self.peek = partial(self.open, read_only=True)
        self.url = url
        with self.peek("") as store:
            for name in store.crawls():
                with self.peek(name) as crawl:
                    crawl.reset()
            store.write_format(OLD)
        for name, (values, one) in CRAWLS.items():
            with self.peek(name) as crawl:
                crawl.put_values(values)
                crawl.add([one])

    def beat(self, crawl, lasts=HOUR, machine="", pid=1):
        with self.peek(crawl) as store:
            beat = {"name": "w1", "machine": machine, "pid": pid, "expires": store.now() + lasts}
            store.put_values({"workers/w1": beat})

    def format(self):
        with self.peek("") as store:
            return store.read_format()

    def assert_migrated(self):
        assert self.format() == CURRENT
        for name, (_, one) in CRAWLS.items():
            with self.peek(name) as store:
                assert list(store.scan()) == [one]
                assert bool(store.get_values(["injected"])) == name.startswith("injected")
        with self.peek("") as store:
            assert store.crawls() == sorted(CRAWLS)


@pytest.fixture
def old(backend, fresh_url):
    if backend in {"sqlite", "redis"} or backend not in _urls:
        _urls[backend] = fresh_url()
    return Old(_urls[backend])


on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


def test_every_format_has_its_step():
    assert sorted(migrations.STEPS) == list(range(2, FORMAT + 1))


def test_it_runs_once_among_many_and_none_gets_ahead_of_it(old, monkeypatch):
    steps = []
    step = migrations.STEPS[2]
    monkeypatch.setitem(migrations.STEPS, 2, lambda store: steps.append(step(store)))

    def join():
        with old.open("injected") as store:
            return store.get_values(["injected"])["injected"].data

    assert together(*[join] * 4) == [True] * 4
    assert len(steps) == len(CRAWLS)
    old.assert_migrated()


def test_a_live_worker_of_any_crawl_holds_it_off_but_not_readers(old):
    old.beat("link")
    with pytest.raises(StorageError, match=r"earlier release .* w1 of the crawl 'link'\. Stop"):
        old.open("a new crawl")
    with old.peek("link") as store:
        assert store.summary(0).due == 1
        assert store.crawls() == sorted(CRAWLS)
    assert old.format() == OLD
    old.beat("link", lasts=-1)
    old.open("a new crawl").close()
    old.assert_migrated()


def test_a_newer_format_is_refused_on_opening_and_noticed_while_open(old):
    with old.open("link") as store:
        assert store.check_format() == CURRENT
        store.write_format(Format(FORMAT + 1, FORMAT))
        for call in (store.check_format, partial(old.open, "link"), partial(old.peek, "link")):
            with pytest.raises(StorageError, match=f"has format {FORMAT + 1}, .* Upgrade"):
                call()
        assert store.read_format() == Format(FORMAT + 1, FORMAT)
        store.write_format(CURRENT)


KILLED = """
import os, sys
from scrapy_stormlike.stores import migrations, open_store
step = migrations.STEPS[2]
migrations.STEPS[2] = lambda store: (step(store), os._exit(9))
open_store(sys.argv[1], "link", {})
"""


@pytest.mark.skipif(not this_machine(), reason="it would wait for the lock to run out")
def test_one_that_is_killed_is_finished_by_the_next(old):
    assert subprocess.run([sys.executable, "-c", KILLED, old.url], check=False).returncode == 9
    assert old.format() == Format(FORMAT, 1)
    old.open("link").close()
    old.assert_migrated()


@on_sqlite
def test_a_worker_elsewhere_is_alive_only_if_it_beats_again(old, monkeypatch):
    lasts = iter([20_000, 30_000])
    old.beat("link", lasts=next(lasts))
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="earlier release"):
        patch.setattr(migrations.time, "sleep", lambda _: old.beat("link", lasts=next(lasts)))
        old.open("link")
    old.beat("link", lasts=300)
    old.open("link").close()
    old.assert_migrated()


@on_sqlite
def test_a_worker_that_slips_in_gets_the_store_back(old, monkeypatch):
    with old.peek("") as store:
        write_format = type(store).write_format
    monkeypatch.setattr(
        type(store), "write_format", lambda *args: (old.beat("link"), write_format(*args))
    )
    with pytest.raises(StorageError, match="earlier release"):
        old.open("link")
    assert old.format() == OLD


@on_sqlite
@pytest.mark.skipif(not this_machine(), reason="process ids cannot be told apart here")
def test_a_worker_is_waited_for_only_while_its_process_lives(old):
    old.beat("link", machine=this_machine(), pid=os.getpid())
    with pytest.raises(StorageError, match="earlier release"):
        old.open("link")
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        old.beat("link", machine=this_machine(), pid=gone.pid)
    old.open("link").close()
    old.assert_migrated()


@on_sqlite
def test_the_lock_passes_on_when_it_runs_out_and_is_renewed_during_a_long_step(old, monkeypatch):
    def expiry():
        return lock.get_values(["lock"])["lock"].data["expires"]

    def long_step(store):
        before = expiry()
        while expiry() == before:
            time.sleep(0.01)
        step(store)

    step = migrations.STEPS[2]
    monkeypatch.setitem(migrations.STEPS, 2, long_step)
    monkeypatch.setattr(migrations, "_LOCK_SECONDS", 0.03)
    with old.peek(migrations._LOCK_PART) as lock:
        lock.put_values({"lock": {"machine": "elsewhere", "pid": 1, "expires": lock.now() + 100}})
        old.open("link").close()
    old.assert_migrated()
