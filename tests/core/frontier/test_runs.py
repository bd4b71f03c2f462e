from dataclasses import replace

import pytest

from scrapy_stormlike.core.frontier import records, runs
from scrapy_stormlike.core.frontier.records import Run, Worker
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.utils.urls import digest

HOUR = 3_600_000


class Crawl:
    now = 1_800_000_000_000

    def __init__(self, folder):
        self.url, self.locked = f"sqlite:///{folder}/status.db", set()
        self.store = self.open("shop")

    def open(self, name):
        store = open_store(self.url, name, {})
        store.now = lambda: self.now
        return store

    def take(self, **wishes):
        start = runs.Start("shop", self.open, lambda run: run not in self.locked, **wishes)
        return start.take_run(self.store)

    def work(self, batch, hours=0, rows=0, **fields):
        with self.open(batch.part_of("shop")) as part:
            run = Run(batch.number, self.now, batch=True)
            records.change_run(part, lambda _: replace(run, **fields))
            part.add([UrlRecord(digest(str(n)), "a", f"http://a/{n}") for n in range(rows)])
            self.now += round(hours * HOUR)
            records.beat(part, Worker("worker", started=1), 1000)
        return batch

    def rows(self, batch):
        with self.open(batch.part_of("shop")) as part:
            return len(list(part.scan()))


@pytest.fixture
def crawl(tmp_path):
    crawl = Crawl(tmp_path)
    with crawl.store:
        yield crawl


@pytest.mark.parametrize(
    ("ran", "stood_still", "wishes", "resumed"),
    [
        (0.1, 0.9, {}, True),
        (0.1, 1.1, {}, False),
        (5, 4, {}, True),
        (5, 6, {}, False),
        (0.1, 99, {"job": "a"}, True),
        (0.1, 99, {"fresh": False}, True),
        (0.1, 0.1, {"fresh": True}, False),
    ],
)
def test_an_interrupted_run_is_resumed_unless_stale(crawl, ran, stood_still, wishes, resumed):
    first = crawl.work(crawl.take(**wishes), hours=ran)
    crawl.now += round(stood_still * HOUR)
    assert crawl.take(**wishes).number == (1 if resumed else 2)
    assert first.number == 1
    assert (runs.read_history(crawl.store).batches[0].ended is None) == resumed


def test_a_run_that_closed_itself_is_not_resumed(crawl):
    crawl.work(crawl.take(), report={"outcome": "closed"})
    assert crawl.take().number == 2


def test_another_job_leaves_a_run_for_its_own(crawl):
    first = crawl.work(crawl.take(job="a"))
    assert crawl.take(job="b").number == 2
    assert crawl.take(job="a") == first


@pytest.mark.parametrize("shared", [False, True])
def test_starts_that_overlap_are_one_run_only_if_shared(crawl, shared):
    first = crawl.work(crawl.take(shared=shared))
    crawl.locked.add(first.id)
    assert (crawl.take(shared=shared) == first) == shared


def test_a_fresh_start_joins_a_shared_run_that_has_a_worker(crawl):
    first = crawl.work(crawl.take(shared=True))
    assert crawl.take(shared=True, fresh=True) == first


def test_commands_read_the_rows_of_whichever_mode_ran_last(crawl):
    assert runs.latest_rows_name(crawl.store, "shop") == "shop"
    batch = crawl.take()
    assert runs.latest_rows_name(crawl.store, "shop") == batch.part_of("shop")
    records.change_run(crawl.store, lambda _: Run(1, joined_at=crawl.now + 1))
    assert runs.latest_rows_name(crawl.store, "shop") == "shop"


def test_ended_runs_are_swept_a_share_at_a_time_and_unfinished_jobs_never(crawl):
    job = crawl.work(crawl.take(job="a"), rows=2)
    ended = crawl.work(crawl.take(), rows=5, ended=crawl.now)
    crawl.now += 24 * 99 * HOUR
    latest = crawl.work(crawl.take(), rows=1)
    for left in (2, 0):
        runs.RunPruner(crawl.open, 3).prune_own(crawl.store, "shop", latest.number)
        assert [crawl.rows(batch) for batch in (job, ended, latest)] == [2, left, 1]
    assert runs.read_history(crawl.store).batches == [job, latest]
