"""Fixtures and helpers for the contract suite of the status stores."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.utils.urls import digest
from tests.support.servers import params

HOUR = 3_600_000
FAR = 2**53

ODD_TEXTS = [
    "plain",
    "Plain",
    "plain ",
    "pláin",
    "nul\0byte",
    "lone \ud800 surrogate",
    "emoji 🕷 蜘蛛",
    "quotes ' \" ` \\ \\u0041",
    "marks ? %s %(x)s _ * $1 IN ?",
    "syntax {!term f=x},a:b OR (c) ${d}",
    "line\r\nbreak\tand tab",
    "x" * 300 + "a",
    "x" * 300 + "b",
    "long" * 10_000,
]

_urls = {}


@pytest.fixture(params=["sqlite", *params()])
def backend(request):
    return request.param


@pytest.fixture
def fresh_url(backend, server, tmp_path):
    """Makes URLs of stores that nobody has opened."""
    if backend == "sqlite":
        return lambda: f"sqlite:///{tmp_path}/{uuid.uuid4().hex}.db"
    return server(backend).url


@pytest.fixture
def connect(backend, fresh_url):
    """Opens the test's own crawl, or another. Tests share a store, as making one can be slow."""
    if backend == "sqlite" or backend not in _urls:
        _urls[backend] = fresh_url()
    url, prefix = _urls[backend], uuid.uuid4().hex
    with ExitStack() as stack:

        def connect(crawl=""):
            return stack.enter_context(open_store(url, prefix + crawl, {}))

        connect.prefix = prefix
        yield connect


@pytest.fixture
def store(connect):
    return connect()


def row(name, host="a.example", due=-1, **fields):
    return UrlRecord(digest(host, str(name)), host, f"http://{host}/{name}", due=due, **fields)


def keys(rows):
    return [row.key for row in rows]


def names(leases):
    return sorted(lease.host for lease in leases)


def in_order(rows):
    return sorted(rows, key=lambda row: (row.due, row.key))


def change(store, row, **fields):
    """Update the stored row, and return it."""
    stored = store.get([row.key])[row.key]
    for name, value in fields.items():
        setattr(stored, name, value)
    assert store.update([stored]) == set()
    return stored


def claim(store, owner="me", cutoff=0, ttl=HOUR, limit=100, **options):
    return store.claim(owner, cutoff=cutoff, ttl=ttl, limit=limit, **options)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def tick(store):
    """Wait until the store's clock has moved on."""
    start = store.now()
    wait_for(lambda: store.now() > start + 1)


def together(*jobs):
    """Run the jobs at once, and return their results."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
