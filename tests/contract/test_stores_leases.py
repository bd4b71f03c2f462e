import time
from dataclasses import replace
from functools import partial
from threading import Barrier

from scrapy_stormlike.model import Status
from scrapy_stormlike.stores.base import Window
from tests.contract.stores import (
    FAR,
    HOUR,
    change,
    claim,
    keys,
    names,
    row,
    tick,
    together,
    wait_for,
)

A, B, C = "a.example", "b.example", "c.example"


def host(store, name=A):
    return store.hosts([name])[name]


def test_now_is_epoch_milliseconds(store):
    assert isinstance(store.now(), int)
    assert abs(store.now() - time.time() * 1000) < 60_000


def test_claim_takes_hosts_that_are_due_by_the_cutoff(store):
    future = store.now() + HOUR
    store.add([row(1, A, -9), row(1, B, 5000), row(1, C, future), row(1, "never", None)])
    assert names(claim(store, cutoff=4999)) == [A]
    assert names(claim(store, cutoff=5000)) == [B]
    assert names(claim(store, cutoff=FAR)) == [C]
    assert claim(store, "other", cutoff=FAR) == []


def test_a_cutoff_may_be_earlier_than_the_last(store):
    store.add([row(1, A, 5000), row(1, B, 5000)])
    [first] = claim(store, cutoff=9000, limit=1)
    store.release([first])
    assert claim(store, cutoff=1000) == []
    assert not store.pending(1000)
    assert names(claim(store, cutoff=9000)) == [A, B]


def test_claim_keeps_to_its_limit_past_skipped_hosts(store):
    hosts = [f"h{i}" for i in range(9)]
    store.add([row(1, name) for name in hosts])
    first = claim(store, limit=2, skip=hosts[:6])
    assert len(first) == 2
    assert names(first + claim(store, skip=hosts[:6])) == hosts[6:]
    assert names(claim(store)) == hosts[:6]


def test_hosts_take_turns(store):
    for name in (B, C, A):
        store.add([row(1, name)])
        tick(store)
    turns = []
    for _ in range(6):
        [lease] = claim(store, limit=1)
        turns.append(lease.host)
        store.release([lease])
        tick(store)
    assert sorted(turns[:3]) == [A, B, C]
    assert turns[3:] == turns[:3]


def test_a_lease_is_exclusive_and_adds_do_not_disturb_it(store, connect):
    store.add([row(1)])
    [lease] = claim(store)
    assert (lease.host, lease.owner, lease.taken_over) == (A, "me", False)
    assert (lease.not_before, lease.parked, lease.state) == (0, False, {})
    other = connect()
    other.add([row(2, due=-5)])
    change(other, row(1), due=-7)
    for owner in ("me", "other"):
        assert claim(other, owner) == other.claim_hosts(owner, [A], ttl=HOUR) == []
    assert host(other).owner == "me"
    assert host(other).due <= -7
    assert store.renew([lease], ttl=HOUR) == set()


def test_release_hands_on_the_state(store, connect):
    store.add([row(1)])
    [lease] = claim(store)
    lease.state = {"delay": 1.5, "odd\0\ud800": [None, {}, []]}
    lease.not_before = 1234
    store.release([lease])
    other = connect()
    assert host(other)[3:] == (None, 1234, False, lease.state)
    [second] = claim(other, "other")
    assert second.epoch > lease.epoch
    assert (second.taken_over, second.not_before, second.state) == (False, 1234, lease.state)
    store.release([lease])
    assert store.renew([lease], ttl=HOUR) == {A}
    assert host(store).owner == "other"


def test_renew_does_not_undo_a_release(store):
    store.add([row(1)])
    leases = claim(store)
    store.release(leases)
    assert store.renew(leases, ttl=HOUR) == {A}
    assert host(store).owner is None


def test_nobody_claims_a_host_before_not_before(store):
    store.add([row(1, A), row(1, B)])
    held, soon = sorted(claim(store), key=lambda lease: lease.host)
    held.not_before, soon.not_before = store.now() + HOUR, store.now() + 300
    store.release([held, soon])
    store.add([row(2, A, -5)])
    assert names(wait_for(lambda: claim(store, "other"))) == [B]
    assert store.now() >= soon.not_before + store.clock_margin
    assert claim(store) == store.claim_hosts("me", [A], ttl=HOUR) == []
    assert store.pending(0, skip=[B])


def test_an_expired_lease_is_taken_over_and_fenced(store, connect):
    store.add([row(1)])
    [stale] = claim(store)
    stale.state = {"delay": 2}
    start = store.now()
    assert store.renew([stale], ttl=300) == set()
    other = connect()
    [lease] = wait_for(lambda: claim(other, "other"))
    assert store.now() >= start + 300 + store.clock_margin
    assert (lease.taken_over, lease.state) == (True, {"delay": 2})
    assert lease.epoch > stale.epoch
    stale.state, stale.parked = {"stale": True}, True
    assert store.renew([stale], ttl=HOUR) == {A}
    store.release([stale])
    assert host(store)[3:] == ("other", 0, False, {"delay": 2})


def test_an_owners_earlier_lease_is_fenced_too(store):
    store.add([row(1)])
    [first] = claim(store, ttl=1)
    [second] = wait_for(lambda: claim(store))
    store.release([first])
    assert store.renew([first], ttl=HOUR) == {A}
    assert store.renew([second], ttl=HOUR) == set()


def test_an_expired_lease_that_nobody_took_is_renewed(store):
    store.add([row(1)])
    leases = claim(store, ttl=1)
    wait_for(lambda: host(store).owner is None)
    assert store.renew(leases, ttl=HOUR) == set()
    assert host(store).owner == "me"
    assert claim(store, "other") == []


def test_expire_ends_one_workers_leases_but_keeps_their_pauses(store):
    store.add([row(1, name) for name in (A, B, C)])
    _, paused = (store.claim_hosts("dead", [name], ttl=HOUR)[0] for name in (A, B))
    store.claim_hosts("Dead", [C], ttl=HOUR)
    paused.not_before = store.now() + HOUR
    store.renew([paused], ttl=HOUR)
    store.expire("dead")
    [lease] = wait_for(lambda: claim(store))
    assert (lease.host, lease.taken_over) == (A, True)
    assert [host(store, name).owner for name in (B, C)] == [None, "Dead"]


def test_claim_hosts_needs_no_rows(store):
    store.add([row(1, A, None)])
    leases = store.claim_hosts("me", [A, B], ttl=HOUR)
    assert names(leases) == [A, B]
    assert names(store.claim_hosts("other", [B, C], ttl=HOUR)) == [C]
    assert host(store, B)[:4] == (B, {}, None, "me")
    assert store.pending(0, skip=[C])
    store.release(leases)
    assert not store.pending(FAR, skip=[C])
    assert claim(store, cutoff=FAR) == []


def test_an_abandoned_host_with_nothing_due_cannot_hold_a_run_open(store):
    store.claim_hosts("dead", [A], ttl=1)
    assert store.pending(0)
    store.release(wait_for(lambda: claim(store)))
    assert not store.pending(0)


def test_release_makes_due_exact_and_writes_wake_the_host(store):
    store.add([row(1), row(2, due=9000)])
    leases = claim(store)
    change(store, row(1), due=None)
    assert store.pending(0)
    store.release(leases)
    assert host(store).due == 9000
    assert (store.pending(8999), store.pending(9000)) == (False, True)
    assert claim(store) == []
    for wake in (lambda: change(store, row(1), due=-1), lambda: store.add([row(3)])):
        wake()
        assert store.pending(0)
        [lease] = claim(store)
        store.delete(keys([row(1), row(2), row(3)]))
        store.release([lease])
        assert host(store).due is None
        assert not store.pending(FAR)


def test_parked_hosts(store):
    store.add([row(1)])
    [lease] = claim(store)
    lease.parked = True
    store.renew([lease], ttl=HOUR)
    assert not store.pending(0)
    store.release([lease])
    store.add([row(2, due=-5)])
    assert host(store).parked
    assert not store.pending(0)
    assert claim(store, parked=False) == []
    [lease] = claim(store)
    assert lease.parked
    lease.parked = False
    store.release([lease])
    assert store.pending(0)
    assert names(claim(store, parked=False)) == [A]


def test_competing_workers_fetch_each_row_once(store, connect):
    rows = [row(i, f"h{i % 12}") for i in range(72)]
    store.add(rows)

    def work(store, owner):
        fetched = []
        while store.pending(0):
            leases = claim(store, owner, limit=3)
            batch = [r for part in store.read([Window(x.host, 0, 3) for x in leases]) for r in part]
            assert (
                store.update([replace(r, status=Status.FETCHED, due=None) for r in batch]) == set()
            )
            fetched += keys(batch)
            store.release(leases)
            time.sleep(0.005)
        return fetched

    fetched = together(*(partial(work, connect(), f"w{i}") for i in range(3)))
    assert sorted(key for part in fetched for key in part) == sorted(keys(rows))
    assert store.summary(0).statuses == {Status.FETCHED: 72}


def test_one_of_several_wins_a_new_host(connect):
    hosts = [f"h{i:02}" for i in range(30)]
    jobs = [partial(connect().claim_hosts, f"w{i}", hosts, ttl=HOUR) for i in range(3)]
    assert names(lease for leases in together(*jobs) for lease in leases) == hosts


def test_overlapping_adds_and_updates_are_counted_once(store, connect):
    rows = [row(i, f"h{i % 20}") for i in range(400)]
    workers = [connect() for _ in range(3)]
    orders = [rows, rows[::-1], rows[1::2] + rows[::2]]
    together(*(partial(worker.add, order) for worker, order in zip(workers, orders, strict=True)))
    assert store.summary(0)[:3] == ({Status.DISCOVERED: 400}, {}, 400)
    fetched = [replace(r, status=Status.FETCHED) for r in store.get(keys(rows[:60])).values()]
    refused = together(*(partial(worker.update, fetched) for worker in workers))
    assert all(sum(r.key in lost for lost in refused) == 2 for r in fetched)
    assert store.summary(0).statuses == {Status.DISCOVERED: 340, Status.FETCHED: 60}
    assert host(store, "h0").counts == {Status.DISCOVERED: 17, Status.FETCHED: 3}


def test_an_add_racing_a_release_strands_no_row(store, connect):
    other, barrier = connect(), Barrier(2)

    def at_once(job, lag):
        barrier.wait()
        time.sleep(max(lag, 0) / 1000)
        job()

    for lag in range(-6, 7):
        hosts = [f"h{lag}.{i}" for i in range(3)]
        leases = store.claim_hosts("me", hosts, ttl=HOUR)
        together(
            partial(at_once, partial(store.release, leases), lag),
            partial(at_once, partial(other.add, [row(1, name) for name in hosts]), -lag),
        )
        assert names(claim(store)) == hosts
