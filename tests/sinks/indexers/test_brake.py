import pytest

from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.sinks.indexers.brake import Brake, Loss, braked_hosts, release
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.utils.urls import digest

PAGE = Loss(1, 1.0)


@pytest.fixture
def store(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/status.db", "crawl", {}) as store:
        for host, size in {"big": 200, "small": 50, "medium": 60, "tiny": 9, "one": 1}.items():
            store.add(
                [UrlRecord(digest(host, str(n)), host, "u", Status.FETCHED) for n in range(size)]
            )
        yield store


@pytest.mark.parametrize(
    ("host", "asked", "admitted"),
    [("big", 100, 100), ("big", 101, 100), ("small", 50, 50), ("medium", 60, 50)],
)
def test_both_limits_must_be_passed(store, host, asked, admitted):
    brake = Brake({"STORMLIKE_DELETE_BRAKE_DOCUMENTS": 50})
    assert brake.admit(store, host, [PAGE] * asked) == admitted
    assert braked_hosts(store) == [host] * (admitted < asked)


@pytest.mark.parametrize(("host", "size"), [("big", 200), ("small", 50), ("tiny", 9), ("one", 1)])
def test_a_host_of_any_size_keeps_half(store, host, size):
    assert Brake({}).admit(store, host, [PAGE] * size) == size // 2
    assert braked_hosts(store) == [host]


@pytest.mark.parametrize(("host", "size", "admitted"), [("tiny", 9, 6), ("small", 50, 25)])
def test_a_host_that_answers_well_may_lose_a_handful(store, host, size, admitted):
    assert Brake({}).admit(store, host, [PAGE] * size, answers_well=True) == admitted


def test_workers_share_the_tally_until_it_is_released(store):
    assert [Brake({}).admit(store, "big", [PAGE] * 40) for _ in range(4)] == [40, 40, 20, 0]
    assert Brake({}).admit(store, "small", [PAGE]) == 1
    release(store, ["big"])
    assert Brake({}).admit(store, "big", [PAGE] * 40) == 40


def test_pages_that_have_left_still_count_towards_the_size(store):
    assert Brake({}).admit(store, "big", [PAGE] * 80) == 80
    store.delete([digest("big", str(n)) for n in range(80)])
    assert Brake({}).admit(store, "big", [PAGE] * 80) == 20


def test_usual_turnover_is_forgotten_but_an_engaged_brake_is_not(store, monkeypatch):
    admitted = []
    for week, asked in enumerate([80, 80, 120, 1]):
        monkeypatch.setattr(store, "now", lambda week=week: week * 7 * 86_400_000)
        admitted.append(Brake({}).admit(store, "big", [PAGE] * asked))
    assert admitted == [80, 80, 100, 0]


def test_it_can_be_turned_off(store):
    assert Brake({"STORMLIKE_DELETE_BRAKE_SHARE": 1}).admit(store, "big", [PAGE] * 300) == 300
