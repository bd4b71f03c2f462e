"""What can go wrong between a worker and PostgreSQL, MySQL, MariaDB or Redis."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from urllib.parse import urlsplit

import pytest
import redis

from scrapy_stormlike.errors import ConfigError, StorageError, Unavailable
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.clients import sql_mysql, sql_postgresql
from scrapy_stormlike.stores.clients.sql import connect
from scrapy_stormlike.stores.redis import store as redis_store
from scrapy_stormlike.stores.sql.counts import CountTable
from tests.contract.stores import HOUR, claim, keys, row, wait_for
from tests.support.databases import with_path
from tests.support.servers import params

SQL = ("postgresql", "mariadb", "mysql")


def with_login(url, user, password):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()


def refusal(url):
    with pytest.raises(ConfigError) as caught:
        open_store(url, "crawl", {})
    message = str(caught.value)
    assert "\n" not in message
    assert "s3cret" not in message
    return message


@pytest.fixture
def own_server(server, name):
    """For tests that stop or configure the server."""
    if server(name).external:
        pytest.skip("an external server is not ours to change")
    return server(name)


@pytest.mark.parametrize("name", params(*SQL, "redis"))
def test_an_outage_is_unavailable_and_the_store_carries_on_after_it(own_server):
    url = own_server.url()
    with open_store(url, "crawl", {}) as store:
        store.add([row(1)])
        leases = claim(store)
        own_server.stop()
        for call in (
            lambda: store.add([row(2)]),
            lambda: store.pending(0),
            lambda: claim(store),
            lambda: list(store.scan()),
            lambda: store.swap_value("run", 1, None),
            store.crawls,
            lambda: open_store(url, "crawl", {}),
        ):
            with pytest.raises(Unavailable, match=str(own_server.port)):
                call()
        own_server.start()
        assert store.add([row(1), row(2)]) == {row(1).key}
        assert store.renew(leases, ttl=HOUR) == set()


@pytest.mark.parametrize("name", params(*SQL, "redis"))
def test_a_missing_database_is_explained(server, name):
    if name == "redis":
        assert "database number" in refusal(with_path(server(name).url(), 999_999))
    else:
        assert "Create it" in refusal(with_path(server(name).url(), "absent"))


@pytest.mark.parametrize("name", params(*SQL, "redis"))
def test_passwords(own_server, name):
    url, user = own_server.url(), f"u{uuid.uuid4().hex[:8]}"
    database = urlsplit(url).path[1:]
    if name == "redis":
        with redis.Redis.from_url(url) as client:
            client.execute_command("ACL", "SETUSER", user, "on", ">p@ss/é", "~stormlike:*", "+@all")
    elif name == "postgresql":
        own_server.execute(f"CREATE USER {user} PASSWORD 'p@ss/é'")
        own_server.execute(f"ALTER DATABASE {database} OWNER TO {user}")
        rules = own_server.folder / "data" / "pg_hba.conf"
        rules.write_text(f"host all {user} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        own_server.stop()
        own_server.start()
    else:
        for host in ("localhost", "127.0.0.1"):
            own_server.execute(f"CREATE USER {user}@'{host}' IDENTIFIED BY 'p@ss/é'")
            own_server.execute(f"GRANT ALL ON {database}.* TO {user}@'{host}'")
    assert "Check the user and password" in refusal(with_login(url, user, "s3cret"))
    with open_store(with_login(url, user, "p%40ss%2F%C3%A9"), "crawl", {}) as store:
        assert store.add([row(1)]) == set()


@pytest.mark.parametrize("name", params(*SQL))
def test_a_frozen_writer_soon_loses_its_locks_and_its_write(server, name, monkeypatch):
    url, frozen, thawed = server(name).url(), Event(), Event()
    store = open_store(url, "crawl", {})
    monkeypatch.setattr(sql_postgresql, "IDLE_TIMEOUT", 2)
    monkeypatch.setattr(sql_mysql, "IDLE_TIMEOUT", 2)
    change = CountTable.change

    def change_and_freeze(self, changes):
        change(self, changes)
        if not frozen.is_set():
            frozen.set()
            thawed.wait(60)

    monkeypatch.setattr(CountTable, "change", change_and_freeze)
    with store, open_store(url, "crawl", {}) as sleeper, ThreadPoolExecutor(1) as pool:
        attempt = pool.submit(sleeper.add, [row(1)])
        assert frozen.wait(60)
        try:
            assert store.add([row(2)]) == set()
        finally:
            thawed.set()
        assert isinstance(attempt.exception(), Unavailable)
        assert list(sleeper.scan()) == [row(2)]
        assert store.summary(0).due == 1


@pytest.mark.parametrize("name", params(*SQL))
def test_a_silent_server_is_given_up_on(server, name, monkeypatch):
    with closing(connect(server(name).url())) as db:
        monkeypatch.setattr(sql_postgresql, "STATEMENT_TIMEOUT", 0.3)
        monkeypatch.setattr(sql_mysql, "STATEMENT_TIMEOUT", 0.3)
        with pytest.raises(Unavailable, match=r"does not answer|timed out"):
            db.query("SELECT pg_sleep(20)" if name == "postgresql" else "SELECT SLEEP(20)")
        monkeypatch.undo()
        assert db.query("SELECT 1") == [(1,)]


@pytest.mark.parametrize("name", params("mariadb"))
def test_a_row_too_large_for_the_server_is_no_outage(own_server):
    with open_store(own_server.url(), "crawl", {}) as store:
        with pytest.raises(StorageError, match="max_allowed_packet"):
            store.add([row(1, request="x" * 17_000_000)])
        assert store.add([row(1)]) == set()


@pytest.mark.parametrize("name", params("redis"))
class TestRedis:
    @pytest.fixture
    def url(self, own_server):
        return own_server.url()

    @pytest.fixture
    def client(self, url):
        with redis.Redis.from_url(url) as client:
            yield client
            client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction", "appendonly", "yes")
            wait_for(lambda: not client.info()["aof_rewrite_in_progress"])

    def test_no_append_only_file_is_warned_of(self, url, client, caplog):
        client.config_set("maxmemory", "9gb", "maxmemory-policy", "volatile-lru")
        open_store(url, "crawl", {}).close()
        assert caplog.messages == []
        client.config_set("appendonly", "no")
        open_store(url, "crawl", {}).close()
        [warning] = caplog.messages
        assert "appendonly yes" in warning

    @pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-lfu", "allkeys-random"])
    def test_eviction_is_refused_but_the_crawl_can_be_read_out(self, url, client, policy):
        with open_store(url, "crawl", {}) as store:
            store.add([row(1)])
        client.config_set("maxmemory-policy", policy)
        assert "maxmemory-policy noeviction" in refusal(url)
        with open_store(url, "crawl", {}, read_only=True) as store:
            assert list(store.scan()) == [row(1)]

    @pytest.mark.parametrize("closed", [["-config"], ["-info"], ["-config", "-info"]], ids=str)
    def test_eviction_on_a_hosted_server_that_tells_less(self, url, client, closed, caplog):
        client.execute_command("ACL SETUSER hosted reset on >s3cret ~* +@all", *closed)
        client.config_set("maxmemory-policy", "allkeys-lru")
        url = with_login(url, "hosted", "s3cret")
        if len(closed) == 1:
            assert "allkeys-lru" in refusal(url)
        else:
            open_store(url, "crawl", {}).close()
            assert "does not tell its maxmemory-policy" in caplog.text

    def test_full_memory_refuses_whole_batches_and_can_be_freed(self, url, client):
        with open_store(url, "crawl", {}) as store:
            store.add([row(1)])
        client.config_set("maxmemory", 1)
        with open_store(url, "crawl", {}) as store:
            with pytest.raises(Unavailable, match="maxmemory"):
                store.add([row(2), row(3)])
            assert list(store.scan()) == [row(1)]
            store.reset()
            assert store.crawls() == []

    def test_a_server_that_lost_its_data_is_not_a_finished_crawl(self, url, client):
        with open_store(url, "crawl", {}) as store:
            store.add([row(1)])
            client.flushdb()
            with pytest.raises(Unavailable, match="has lost this crawl"):
                store.pending(0)

    def test_nor_is_one_that_came_back_from_a_snapshot(self, url, client):
        with open_store(url, "crawl", {}) as store:
            store.put_values({"run": 1})
            snapshot = {key: client.dump(key) for key in client.scan_iter()}
            store.add([row(1)])
            client.flushdb()
            for key, dump in snapshot.items():
                client.restore(key, 0, dump)
            with pytest.raises(Unavailable, match="latest writes"):
                store.pending(0)
            assert store.get_values(["run"])["run"].data == 1

    def test_reset_leaves_no_keys_behind(self, url, client):
        with open_store(url, "crawl", {}) as store:
            store.add([row(1), row(2, "b", HOUR, cause="x"), row(3, "c", None), row(4, "d")])
            held, parked = claim(store)
            parked.parked = True
            store.release([parked])
            store.put_values({"run": held.host})
            store.reset()
        assert sorted(client.keys()) == [b"stormlike:format", b"stormlike:history"]

    def test_a_large_host_is_scanned_by_key(self, url, monkeypatch):
        monkeypatch.setattr(redis_store, "_SMALL_HOST", 1)
        with open_store(url, "crawl", {}) as store:
            store.add([row(1), row(2), row(1, "b.example")])
            assert sorted(keys(store.scan(host="a.example"))) == sorted(keys([row(1), row(2)]))
