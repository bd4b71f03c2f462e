import pytest

from scrapy_stormlike.core.frontier.cookies import Changes, exchange, key_of
from scrapy_stormlike.stores import open_store

SITE = "cookies/site"


@pytest.fixture
def store(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/status.db", "crawl", {}) as store:
        yield store


def records(expires=None, **cookies):
    made = [
        {"domain": "a.test", "path": "/", "name": name, "value": value, "expires": expires}
        for name, value in cookies.items()
    ]
    return {key_of(record): record for record in made}


def read(store):
    return exchange(store, {SITE: Changes({}, {})})[0][SITE]


def test_reading_stores_nothing(store):
    assert exchange(store, {SITE: Changes({}, {})}) == ({SITE: {}}, False)
    assert store.list_values("cookies/") == {}


def test_a_write_that_loses_a_race_is_merged(store, monkeypatch):
    before = records(kept="1", dropped="1", changed="1")
    exchange(store, {SITE: Changes({}, before)})

    def rival_goes_first(*args):
        monkeypatch.undo()
        exchange(store, {SITE: Changes(before, before | records(changed="2", theirs="1"))})
        return store.swap_value(*args)

    monkeypatch.setattr(store, "swap_value", rival_goes_first)
    exchange(store, {SITE: Changes(before, records(kept="1", changed="1", ours="1"))})
    assert read(store) == records(kept="1", changed="2", theirs="1", ours="1")


def test_expired_cookies_and_the_oldest_of_a_flood_are_not_kept(store):
    flood = records(**{f"c{n}": "x" * 4000 for n in range(1000)})
    exchange(store, {SITE: Changes({}, flood | records(expires=1, old="1"))})
    names = [name for _, _, name in read(store)]
    assert 100 < len(names) < 200 and names[-1] == "c999"
