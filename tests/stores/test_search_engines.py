"""What the stores on search engines must do beyond the contract."""

import json
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable
from scrapy_stormlike.model import Status
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.base import Window
from scrapy_stormlike.stores.clients.solr import SolrClient
from scrapy_stormlike.stores.search import clock, queues
from scrapy_stormlike.stores.search.index import unword, word
from tests.contract.stores import FAR, HOUR, change, claim, in_order, keys, names, row, wait_for
from tests.support.gateway import Gateway
from tests.support.servers import params

engines = pytest.mark.parametrize("name", params("opensearch", "solr", "solrcloud"))
elastic = pytest.mark.parametrize("name", params("opensearch"))
A = "a.example"

_shared = {}


@pytest.fixture
def url(server, name):
    """A store that all tests share, and that shows nothing new unless it is refreshed."""
    if name not in _shared:
        _shared[name] = server(name).slowly_refreshed_store()
    return _shared[name]


@pytest.fixture
def crawl(request):
    return request.node.name


@pytest.fixture
def store(url, crawl):
    with open_store(url, crawl, {}) as store:
        yield store


@pytest.fixture
def gated(url, crawl):
    """A second worker, and the gateway through which it talks."""
    with Gateway(url) as gateway, open_store(gateway.url(), crawl, {}) as store:
        yield store, gateway


def read(store, host=A):
    return store.read([Window(host, FAR, 100)])[0]


def writes(request, kind):
    return f'"kind":"{kind}"'.encode() in request.body and b'"data"' in request.body


@given(st.text(st.characters()), st.text(st.characters()))
def test_words_keep_text_and_prefixes(prefix, rest):
    assert unword(word(prefix + rest)) == prefix + rest
    assert word(prefix) <= word(prefix + rest) < word(prefix) + "~"


def test_a_slow_answer_does_not_spoil_the_clock(monkeypatch):
    local, lag = [0.0], [2]

    def ask():
        server = int(local[0]) + 5000
        local[0] += lag[0]
        return server

    monkeypatch.setattr(clock, "_local", lambda: local[0])
    server_clock = clock.ServerClock(ask, tolerance=100)
    assert server_clock.now() - local[0] == 4998
    local[0], lag[0] = 100_000.0, 3000
    assert server_clock.now() - local[0] == 4998


@engines
def test_a_worker_with_a_wrong_clock_takes_no_host_early(store, url, crawl, monkeypatch):
    store.add([row(1)])
    assert names(claim(store)) == [A]
    earlier, real = store.now(), time.time
    monkeypatch.setattr(time, "time", lambda: real() + 2 * HOUR / 1000)
    with open_store(url, crawl, {}) as skewed:
        assert abs(skewed.now() - earlier) < HOUR / 10
        assert claim(skewed, "skewed") == []


@engines
def test_another_workers_writes_show_at_once(store, gated):
    other, _ = gated
    first, second = row(1, due=1), row(2, due=2)
    other.add([first])
    assert store.pending(FAR)
    leases = claim(store, cutoff=FAR)
    assert keys(read(store)) == [first.key]
    change(other, first, status=Status.FETCHED, due=None)
    other.add([second])
    assert keys(read(store)) == [second.key]
    change(other, second, due=None)
    store.release(leases)
    assert not other.pending(FAR)


@engines
def test_an_add_just_before_a_releases_last_step_is_seen(store, gated):
    owner, gateway = gated
    owner.add([row("done", due=None)])
    leases = owner.claim_hosts("owner", [A], ttl=HOUR)

    def add_first(request):
        if writes(request, "host") and not read(store):
            store.add([row("late")])

    gateway.fault = add_first
    owner.release(leases)
    assert names(wait_for(lambda: claim(store))) == [A]


@engines
def test_rows_whose_writer_died_before_the_wake_are_found(store, gated):
    dying, gateway = gated
    gateway.fault = lambda request: writes(request, "host") and "drop"
    with pytest.raises(Unavailable):
        dying.add([row(1), row(2, "b.example")])
    assert claim(store) == []
    store.add([row(1)])
    assert names(leases := claim(store)) == [A]
    assert store.pending(0, skip=[A])
    assert names(leases + claim(store)) == [A, "b.example"]


@engines
def test_short_and_long_queues_are_read_alike(store, monkeypatch):
    monkeypatch.setattr(queues, "_LONG", 50)
    sizes = [0, 1, 3, 20, 30, 45, 60, 80]
    rows = {f"h{n}": in_order(row(i, f"h{n}", due=i // 3) for i in range(n)) for n in sizes}
    store.add([row for queue in rows.values() for row in queue])
    windows, expected = [], []
    for host, queue in rows.items():
        windows += [Window(host, 1, 9), Window(host, FAR, 3)]
        expected += [queue[:6], queue[:3]]
        if len(queue) > 2:
            after = (queue[0].due, queue[0].key)
            windows.append(Window(host, FAR, 2, after, {queue[1].key}))
            expected.append(queue[2:4])
    for _ in range(2):
        assert store.read(windows) == expected


@engines
def test_a_long_queue_is_read_in_order_without_sorting_all_of_it(gated, monkeypatch):
    store, gateway = gated
    monkeypatch.setattr(queues, "_LONG", 8)
    queue = in_order(row(n, due=1000 + n // 3) for n in range(40))
    store.add(queue)
    assert store.read([Window(A, FAR, 3)]) == [queue[:3]]
    gateway.requests.clear()
    assert store.read([Window(A, FAR, 3)]) == [queue[:3]]
    assert not any(str(FAR).encode() in request.body for request in gateway.requests)

    store.add([urgent := row("urgent", due=5)])
    queue.insert(0, urgent)
    while queue:
        further = Window(A, FAR, 2, after=(queue[-1].due - 5, ""))
        rest = [row for row in queue if row.due >= further.after[0]]
        assert store.read([Window(A, FAR, 7), further]) == [queue[:7], rest[:2]]
        store.delete(keys(queue[:7]))
        del queue[:7]
        store.release(store.claim_hosts("me", [A], ttl=HOUR))
        assert store.hosts([A])[A].due == (queue[0].due if queue else None)


@engines
def test_a_deleted_store_is_not_an_empty_one(server, name):
    url = server(name).url()
    namespace = server(name).namespaces[-1]
    with open_store(url, "crawl", {}) as store:
        store.add([row(1)])
        leases = claim(store)
        calls = [
            lambda: store.pending(0),
            lambda: claim(store),
            lambda: read(store),
            lambda: store.add([row(2)]),
            lambda: store.renew(leases, ttl=HOUR),
            lambda: store.get_values(["run"]),
            lambda: store.summary(0),
        ]
        server(name).drop(namespace)
        for call in [*calls, lambda: store.put_values({"run": 1})]:
            with pytest.raises(StorageError, match=f"{namespace}_status .* has been deleted"):
                call()
        with open_store(url, "crawl", {}) as anew:
            assert anew.crawls() == []
        for call in calls:
            with pytest.raises(StorageError, match="has been deleted"):
                call()


@pytest.mark.parametrize("name", params("opensearch", "solr"))
def test_something_else_of_that_name_is_left_alone(server, name):
    url = server(name).url()
    taken = f"{server(name).namespaces[-1]}_status"
    if name == "opensearch":
        server(name).http("PUT", taken)
    else:
        with closing(SolrClient(url, {})) as client:
            client.create(taken, "_default")
    with pytest.raises(StorageError, match="is not a status store"):
        open_store(url, "crawl", {})


@elastic
def test_a_bulk_that_fails_in_part_can_be_repeated(store, gated):
    other, gateway = gated
    rows = [row(number, f"h{number}") for number in range(3)]

    def reject_the_last(request):
        if not writes(request, "row"):
            return None
        request.body = b"".join(request.body.splitlines(keepends=True)[:-2])
        status, answer = request.forward()
        error = {"type": "es_rejected_execution_exception", "reason": "the queue is full"}
        return status, {"items": [*answer["items"], {"create": {"status": 429, "error": error}}]}

    gateway.fault = reject_the_last
    with pytest.raises(Unavailable, match=r"429.*the queue is full"):
        other.add(rows)
    assert store.add(rows) == set(keys(rows[:2]))
    assert names(claim(store)) == ["h0", "h1", "h2"]


@elastic
def test_a_full_disk_is_waited_for(server, name, store, url):
    path = f"{url.rpartition('/')[2]}_status/_settings"
    server(name).http("PUT", path, {"index.blocks.read_only_allow_delete": True})
    try:
        with pytest.raises(Unavailable, match="disk usage exceeded"):
            store.add([row(1)])
    finally:
        server(name).http("PUT", path, {"index.blocks.read_only_allow_delete": None})
    assert store.add([row(1)]) == set()


@elastic
def test_a_native_filter_narrows_what_is_read(store, url, crawl):
    news = row("news", due=1, metadata={"section": ["news", "front page"]})
    failed = row("failed", due=2, status=Status.ERROR)
    store.add([news, failed, row("plain", due=3)])
    many = [Window(host, FAR, 9) for host in (A, "b", "c", "d")]
    assert not store.selective
    for query, expected in [
        ("-(status:ERROR)", ["news", "plain"]),
        ('metadata:"section=front page"', ["news"]),
        (["host:a.example", "url:*plain"], ["plain"]),
        (json.dumps({"term": {"status": "ERROR"}}), ["failed"]),
    ]:
        with open_store(url, crawl, {"STORMLIKE_ELASTICSEARCH_FILTER_QUERY": query}) as narrow:
            assert narrow.selective
            assert keys(read(narrow)) == keys(narrow.read(many)[0]) == keys(map(row, expected))
            assert len(list(narrow.scan())) == 3
    with pytest.raises(ConfigError, match="FILTER_QUERY is not a valid query"):
        open_store(url, crawl, {"STORMLIKE_ELASTICSEARCH_FILTER_QUERY": "status:(ERROR"})
