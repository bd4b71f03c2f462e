from dataclasses import replace

from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.stores.base import Summary, Window
from scrapy_stormlike.utils.urls import digest
from tests.contract.stores import FAR, HOUR, ODD_TEXTS, change, claim, in_order, keys, names, row

EMPTY = Summary({}, {}, 0, 0, None)


def read(store, host="a.example", until=FAR, limit=100, **options):
    [rows] = store.read([Window(host, until, limit, **options)])
    return rows


def test_an_empty_store_and_empty_batches(store):
    assert store.add([]) == store.update([]) == store.renew([], ttl=HOUR) == set()
    assert store.get([]) == store.hosts([]) == store.get_values([]) == {}
    assert store.read([]) == store.claim_hosts("me", [], ttl=HOUR) == []
    store.delete([])
    store.release([])
    store.put_values({})
    store.delete_values([])
    store.expire("nobody")
    store.reset()
    assert store.get([row(1).key]) == store.hosts(["a.example"]) == store.list_values("") == {}
    assert read(store) == list(store.scan()) == list(store.scan(host="a.example")) == []
    assert claim(store) == store.top_hosts(5) == store.top_hosts(5, "due") == []
    assert not store.pending(FAR)
    assert store.summary(store.now()) == EMPTY


def test_every_field_comes_back_on_another_connection(store, connect):
    rows = [
        row("bare", due=None),
        row("empty request", due=0, request=""),
        row("first", due=-FAR),
        row("last", due=FAR),
        row("odd due", due=FAR - 1),
        row(
            "full",
            due=1_900_000_000_123,
            status=Status.FETCH_ERROR,
            cause="HTTP 503",
            metadata={"parse": ["2020-01-01"], "parse.title": ["a", "", "a"], "": [], "_id": ["1"]},
            request='{"url": "http://a.example/\\u00e9"}',
            private={"n": 2**62 + 1, "f": 0.1, "deep": {"none": None, "list": [True, {}, []]}},
        ),
    ]
    assert store.add(rows) == set()
    other = connect()
    assert other.get([*keys(rows), row("absent").key]) == {r.key: r for r in rows}
    assert read(other) == in_order(rows[1:])


def test_odd_text_stays_as_it_is_and_apart(store):
    rows = [
        UrlRecord(
            digest(text), text, text, Status.ERROR, -1, text[:200], {text: [text]}, text, {text: 1}
        )
        for text in ODD_TEXTS
    ]
    assert store.add(rows) == set()
    assert store.get(keys(rows)) == {r.key: r for r in rows}
    assert store.read([Window(text, 0, 5) for text in ODD_TEXTS]) == [[r] for r in rows]
    assert [list(store.scan(host=text)) for text in ODD_TEXTS] == [[r] for r in rows]
    assert set(store.summary(0).causes) == {text[:200] for text in ODD_TEXTS}
    counts = {name: host.counts for name, host in store.hosts(ODD_TEXTS).items()}
    assert counts == {text: {Status.ERROR: 1} for text in ODD_TEXTS}
    assert not store.pending(0, skip=ODD_TEXTS)
    leases = claim(store, skip=ODD_TEXTS[::2]) + claim(store, skip=ODD_TEXTS[1::2])
    assert names(leases) == sorted(ODD_TEXTS)
    assert store.renew(leases, ttl=HOUR) == set()


def test_a_row_without_a_host_and_a_huge_one(store):
    huge = row("x" * 100_000, host="", request="r" * 1_000_000, metadata={"k": ["é" * 100_000]})
    store.add([huge])
    assert read(store, "") == list(store.scan(host="")) == [huge]
    assert names(claim(store)) == [""]


def test_add_leaves_known_rows_alone(store):
    old = row(1, status=Status.FETCHED, due=5000, metadata={"k": ["old"]})
    store.add([old])
    elsewhere = replace(row(1), host="b.example")
    assert store.add([row(1), row(2)]) == {old.key}
    assert store.add([elsewhere, row(2)]) == {old.key, row(2).key}
    assert store.get([old.key]) == {old.key: old}
    assert store.summary(0).statuses == {Status.FETCHED: 1, Status.DISCOVERED: 1}
    assert [host.name for host in store.top_hosts(5)] == ["a.example"]


def test_rows_that_shared_metadata_come_back_with_their_own(store):
    shared = {"depth": ["1"]}
    rows = [row(1, metadata=shared), row(2, metadata=shared), row(3), row(4)]
    store.add(rows)
    found = store.get(keys(rows))
    found[rows[0].key].metadata["depth"].append("2")
    found[rows[2].key].metadata["new"] = found[rows[2].key].private["new"] = []
    assert [found[rows[1].key], found[rows[3].key]] == [rows[1], rows[3]]


def test_update_needs_the_stored_version(store, connect):
    store.add([row(1, metadata={"old": ["1"]}, request="r", private={"a": 1}), row(2), row(3)])
    mine = store.get(keys([row(1), row(2), row(3)]))
    theirs = change(connect(), row(2), cause="theirs")
    store.delete([row(3).key])
    fetched = [
        replace(r, status=Status.FETCHED, due=None, metadata={}, request=None, private={})
        for r in mine.values()
    ]
    assert store.update(fetched) == {row(2).key, row(3).key}
    assert store.update(fetched) == set(mine)
    assert store.get(list(mine)) == {
        row(1).key: row(1, status=Status.FETCHED, due=None),
        theirs.key: theirs,
    }
    assert store.summary(0).statuses == {Status.FETCHED: 1, Status.DISCOVERED: 1}


def test_a_row_deleted_and_added_again_has_another_version(store):
    store.add([row(1)])
    [stale] = read(store)
    store.delete([stale.key])
    store.add([row(1)])
    assert store.update([stale]) == {stale.key}


def test_read_and_scan_give_versions_that_update_takes(store):
    store.add([row(1)])
    assert store.update(read(store)) == set()
    assert store.update(list(store.scan())) == set()


def test_delete(store):
    store.add([row(1, cause="gone"), row(2, due=5000)])
    for _ in range(2):
        store.delete([row(1).key, row("absent").key])
        assert read(store) == [row(2, due=5000)]
        assert store.summary(0) == Summary({Status.DISCOVERED: 1}, {}, 0, 1, 5000)
        assert store.hosts(["a.example"])["a.example"].counts == {Status.DISCOVERED: 1}


def test_windows(store):
    dues = [-5, -5, -5, -1, 0, 7, 7, 7, 8]
    rows = in_order(row(i, due=due) for i, due in enumerate(dues))
    other = row(1, "b.example")
    store.add([*reversed(rows), row("never", due=None), other])
    host = "a.example"
    expected = [
        (Window(host, FAR, 100), rows),
        (Window(host, 7, 100), rows[:8]),
        (Window(host, -2, 100), rows[:3]),
        (Window(host, FAR, 2), rows[:2]),
        (Window(host, FAR, 3, after=(-5, rows[0].key)), rows[1:4]),
        (Window(host, FAR, 9, after=(7, rows[6].key)), rows[7:]),
        (Window(host, FAR, 9, after=(7, "0" * 32)), rows[5:]),
        (Window(host, FAR, 9, after=(7, "")), rows[5:]),
        (Window(host, FAR, 9, after=(7, "f" * 32)), rows[8:]),
        (Window(host, FAR, 1, after=(-3, "8" * 32)), rows[3:4]),
        (Window(host, 0, 9, after=(7, "0" * 32)), []),
        (Window(host, FAR, 2, skip={rows[0].key, rows[2].key, other.key}), [rows[1], rows[3]]),
        (Window("b.example", FAR, 5), [other]),
        (Window("absent.example", FAR, 5), []),
    ]
    assert store.read([window for window, _ in expected]) == [found for _, found in expected]


def test_read_sees_the_last_write_and_still_fills_its_limit(store, connect):
    rows = [row(i, due=i) for i in range(30)]
    store.add(rows)
    done = read(store, limit=20)
    other = connect()
    other.update([replace(r, due=HOUR) for r in done[:15]])
    other.delete(keys(done[15:]))
    urgent = change(other, rows[29], due=-1)
    other.add([row("new", due=0)])
    assert read(store, until=100, limit=5) == [urgent, row("new", due=0), *rows[20:23]]


def test_large_batches(store):
    rows = [row(i, f"h{i % 150}.example" if i % 10 == 0 else "big.example", i) for i in range(2700)]
    rows += [row("only", f"small{i}.example") for i in range(520)]
    hosts = sorted({r.host for r in rows})
    assert store.add(rows[::2]) == set()
    assert store.add(rows) == set(keys(rows[::2]))
    stored = store.get(keys(rows))
    assert stored == {r.key: r for r in rows}
    assert store.update([replace(r, status=Status.FETCHED) for r in stored.values()]) == set()
    assert store.summary(0).statuses == {Status.FETCHED: len(rows)}
    found = store.read([Window(host, FAR, 3000) for host in hosts])
    assert [keys(part) for part in found] == [
        keys(in_order(r for r in rows if r.host == host)) for host in hosts
    ]
    big = keys(r for r in rows if r.host == "big.example")
    assert keys(read(store, "big.example", skip=big[:-1])) == big[-1:]
    assert sorted(store.hosts(hosts)) == hosts
    store.delete(keys(rows))
    assert store.summary(0) == EMPTY


def test_scan_filters(store):
    rows = [row(s, host, due, status=s) for s in Status for host, due in [("a", 1), ("b", None)]]
    store.add(rows)
    for status, host in (None, None), (Status.ERROR, None), (None, "b"), (Status.FETCHED, "a"):
        wanted = [r for r in rows if status in {None, r.status} and host in {None, r.host}]
        assert sorted(keys(store.scan(status=status, host=host))) == sorted(keys(wanted))


def test_scan_gives_each_row_once_while_they_change(store):
    rows = [row(i, due=i) for i in range(2100)]
    store.add(rows)

    def scan(act, **filters):
        seen = []
        for found in store.scan(**filters):
            seen.append(found)
            if len(seen) % 700 == 0:
                act(seen[-700:])
        assert sorted(keys(seen)) == sorted(keys(rows))

    scan(lambda seen: store.update([replace(r, due=r.due + HOUR) for r in seen]), host="a.example")
    scan(lambda seen: store.delete(keys(seen)), status=Status.DISCOVERED)
    assert list(store.scan()) == []


def test_summary(store):
    at = 1_900_000_000_000
    dues = [-FAR, -1, 0, at - 400 * HOUR, at - 2000, at, at + 2000, at + 400 * HOUR, FAR, None]
    store.add([row(due, f"h{i % 3}", due) for i, due in enumerate(dues)])
    store.add([row(i, due=None, status=Status.ERROR, cause=c) for i, c in enumerate("xxy")])
    statuses = {Status.DISCOVERED: 10, Status.ERROR: 3}
    assert store.summary(at) == Summary(statuses, {"x": 2, "y": 1}, 6, 3, at + 2000)
    assert store.summary(at + 2000)[2:] == (7, 2, at + 400 * HOUR)
    assert store.summary(0)[2:] == (3, 6, at - 400 * HOUR)
    assert store.summary(-1)[2:] == (2, 7, 0)
    assert store.summary(FAR)[2:] == (9, 0, None)
    change(store, row(2), status=Status.FETCHED, cause="", due=at + 1000)
    statuses |= {Status.ERROR: 2, Status.FETCHED: 1}
    assert store.summary(at) == Summary(statuses, {"x": 2}, 6, 4, at + 1000)


def test_top_hosts(store):
    sizes_and_dues = {"big": (5, 900), "mid": (3, None), "small": (2, -7), "tiny": (1, 400)}
    store.add([row(i, host, due) for host, (n, due) in sizes_and_dues.items() for i in range(n)])
    change(store, row(0, "big"), status=Status.FETCHED)
    [lease] = store.claim_hosts("me", ["tiny"], ttl=HOUR)
    lease.parked = True
    store.release([lease])
    big, mid = store.top_hosts(2)
    assert (big.name, big.counts) == ("big", {Status.DISCOVERED: 4, Status.FETCHED: 1})
    assert (mid.name, mid.due, mid.owner, mid.parked, mid.state) == ("mid", None, None, False, {})
    earliest = [(host.name, host.due) for host in store.top_hosts(9, by="due")]
    assert earliest == [("small", -7), ("tiny", 400), ("big", 900)]
    assert [host.name for host in store.top_hosts(1, by="due")] == ["small"]
