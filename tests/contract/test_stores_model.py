"""Random histories, each checked against a few dicts."""

import uuid
from collections import Counter
from dataclasses import replace

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from scrapy_stormlike.model import Status
from scrapy_stormlike.stores.base import Summary, Window
from tests.contract.stores import FAR, HOUR, claim, in_order, keys, names, row

HOSTS = ["a", "b", "c"]

times = st.sampled_from([0, 1000, 4_095_000, 4_096_000, 1_900_000_000_000])
rows = st.builds(
    row,
    st.integers(0, 3),
    st.sampled_from(HOSTS),
    st.none() | st.sampled_from([-FAR, -1]) | times,
    status=st.sampled_from(Status),
    cause=st.sampled_from(["", "x", "y"]),
)
batches = st.lists(rows, min_size=1, max_size=6, unique_by=lambda row: row.key)
steps = st.one_of(
    st.tuples(st.sampled_from(["add", "add", "update", "update", "delete"]), batches),
    st.tuples(st.just("claim"), st.tuples(times, st.booleans())),
    st.tuples(st.just("release"), st.tuples(st.sampled_from(HOSTS), st.booleans())),
    st.tuples(st.just("check"), times),
)


class Model:
    def __init__(self, store):
        self.store = store
        self.rows = {}
        self.leases = {}
        self.parked = set()
        # Hosts whose `due` may be too early, until their next release.
        self.inexact = set()

    def add(self, batch):
        assert self.store.add(batch) == self.rows.keys() & keys(batch)
        self.inexact |= {r.host for r in batch if r.key in self.rows}
        self.rows = {r.key: r for r in batch} | self.rows

    def update(self, batch):
        stored = self.store.get(keys(batch))
        assert stored == {r.key: self.rows[r.key] for r in batch if r.key in self.rows}
        changed = [replace(r, version=stored[r.key].version) for r in batch if r.key in stored]
        assert self.store.update(changed) == set()
        self.rows |= {r.key: r for r in changed}
        self.inexact |= {r.host for r in changed}

    def delete(self, batch):
        self.store.delete(keys(batch))
        self.inexact |= {r.host for r in batch if self.rows.pop(r.key, None)}

    def claim(self, options):
        cutoff, parked = options
        barred = self.leases.keys() | (set() if parked else self.parked)
        wanted = {r.host for r in self.due(cutoff)} - barred
        leases = claim(self.store, cutoff=cutoff, parked=parked)
        assert wanted <= set(names(leases)) <= wanted | (self.inexact - barred)
        self.leases |= {lease.host: lease for lease in leases}

    def release(self, options):
        host, parked = options
        lease = self.leases.pop(host, None) or self.store.claim_hosts("me", [host], ttl=HOUR)[0]
        lease.parked = parked
        self.store.release([lease])
        self.parked = self.parked | {host} if parked else self.parked - {host}
        self.inexact.discard(host)
        earliest = next((r.due for r in self.due(FAR) if r.host == host), None)
        assert self.store.hosts([host])[host].due == earliest

    def check(self, at):
        stored, due = self.rows.values(), self.due(at)
        later = self.due(FAR)[len(due) :]
        assert self.store.summary(at) == Summary(
            Counter(r.status for r in stored),
            Counter(r.cause for r in stored if r.cause),
            len(due),
            len(later),
            later[0].due if later else None,
        )
        assert self.store.read([Window(host, at, 3) for host in HOSTS]) == [
            [r for r in due if r.host == host][:3] for host in HOSTS
        ]
        counts = {name: host.counts for name, host in self.store.hosts(HOSTS).items()}
        for host in HOSTS:
            assert counts.get(host, {}) == Counter(r.status for r in stored if r.host == host)
        if ({r.host for r in due} | self.leases.keys()) - self.parked:
            assert self.store.pending(at)
        else:
            assert not self.store.pending(at, skip=self.inexact)

    def due(self, at):
        return in_order(r for r in self.rows.values() if r.due is not None and r.due <= at)


def test_a_store_behaves_as_the_model(backend, connect):
    examples = {"sqlite": 100, "opensearch": 5, "solr": 5, "solrcloud": 5}.get(backend, 20)

    # Shrinking would take a server longer than the test may last.
    @settings(
        max_examples=examples, phases=list(Phase) if backend == "sqlite" else [Phase.generate]
    )
    @given(st.lists(steps, min_size=15, max_size=30))
    def run(history):
        with connect(uuid.uuid4().hex) as store:
            model = Model(store)
            for name, argument in [*history, ("check", 1000)]:
                getattr(model, name)(argument)
            assert {r.key: r for r in store.scan()} == model.rows

    run()
