"""Parts of a crawl, which batch runs make and drop every night."""

import pytest

from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.base import PART, part_name
from scrapy_stormlike.stores.search.index import Query
from scrapy_stormlike.stores.sql import crawls, schema
from tests.contract.stores import HOUR, claim, row


def footprint(store):
    """How many records the whole database has, of any kind."""
    if db := getattr(store, "_db", None):
        return {t: db.query(f"SELECT COUNT(*) FROM stormlike_{t}") for t in schema._TABLES}
    if index := getattr(store, "_index", None):
        index.refresh()
        kinds = Query({}, among={"kind": ["row", "host", "value", "name"]})
        return {kind: group.size for kind, group in index.group(kinds, "kind").items()}
    return store._client.dbsize(), store._client.hlen("stormlike:crawls")


def night(store, size=4):
    dues = [-1, HOUR, None]
    store.add([row(n, f"h{n % 4}", dues[n % 3], cause=f"c{n % 2}") for n in range(size)])
    store.put_values({"run": 1})
    [parked] = store.claim_hosts("me", ["no rows"], ttl=HOUR)
    parked.parked = True
    store.release([parked])
    assert claim(store)


def test_a_part_is_a_crawl_of_its_own_and_leaves_nothing_behind(connect):
    crawl, part = connect("shop"), connect(part_name("shop", "run-1"))
    night(crawl)
    before = footprint(crawl)
    night(part, 7)
    assert {connect.prefix + "shop", f"{connect.prefix}shop{PART}run-1"} <= set(crawl.crawls())
    assert [len(list(store.scan())) for store in (crawl, part)] == [4, 7]
    assert footprint(crawl) != before
    connect(part_name("shop", "run-1")).reset()
    assert footprint(crawl) == before


def test_opening_and_reading_store_nothing(store, connect):
    store.put_values({"run": 1})
    before = footprint(store)
    part = connect(part_name("shop", "run-1"))
    assert not (part.get_values(["run"]) or part.pending(0) or claim(part) or part.add([]))
    assert footprint(store) == before


def test_a_store_that_is_open_goes_on_after_another_has_reset_it(connect):
    early = connect("shop")
    writes = [
        lambda: early.add([row(1)]),
        lambda: early.put_values({"run": 1}),
        lambda: early.swap_value("run", 1, None),
    ]
    early.add([row(0)])
    for number, write in enumerate(writes):
        connect("shop").reset()
        (other := connect(f"other{number}")).put_values({"other": 1})
        late = connect("shop")
        write()
        assert connect.prefix + "shop" in late.crawls()
        assert len([*late.scan(), *late.list_values("")]) == 1
        assert [*other.scan(), *other.list_values("")] == ["other"]


def test_sqlite_reuses_the_pages_of_dropped_parts(tmp_path):
    sizes = []
    for number in range(6):
        with open_store(f"sqlite:///{tmp_path}/db", part_name("shop", str(number)), {}) as store:
            night(store, 3000)
            store.reset()
        sizes.append((tmp_path / "db").stat().st_size)
    assert sizes[-1] < 1.1 * sizes[0]


def test_names_with_one_number_are_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(crawls, "_own_number", lambda crawl: -7)
    url = f"sqlite:///{tmp_path}/db"
    with open_store(url, "one", {}) as one, open_store(url, "two", {}) as too_early:
        one.add([row(1)])
        with pytest.raises(StorageError, match="Start again"):
            too_early.add([row(2)])
        with open_store(url, "two", {}) as two:
            two.add([row(2)])
            assert [list(one.scan()), list(two.scan())] == [[row(1)], [row(2)]]
        one.reset()
    with open_store(url, "two", {}) as two:
        assert list(two.scan()) == [row(2)]
