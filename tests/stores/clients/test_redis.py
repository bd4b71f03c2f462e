import socket
import socketserver
import threading
from contextlib import closing, suppress

import pytest
import redis

from scrapy_stormlike.errors import Unavailable
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.clients.redis_feed import RedisFeed
from tests.contract.stores import row, wait_for
from tests.support.databases import Redis
from tests.support.servers import marks

pytestmark = marks("redis")


class Relay(socketserver.BaseRequestHandler):
    """Stands for the name of the primary: a connection stays with the server it first reached."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.primary)) as upstream:
            threading.Thread(target=self.copy, args=[upstream, self.request], daemon=True).start()
            self.copy(self.request, upstream)

    @staticmethod
    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)


def test_a_store_and_a_feed_follow_a_failover(server):
    server("redis")  # Skips if it is not installed.
    relay = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    relay.daemon_threads = True
    with Redis() as old, Redis() as new, closing(relay.socket):
        first, second = (redis.Redis(host="127.0.0.1", port=each.port) for each in (old, new))
        first.config_set("repl-diskless-sync-delay", 0)
        second.replicaof("127.0.0.1", old.port)
        relay.primary = old.port
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        with open_store(f"redis://127.0.0.1:{relay.server_address[1]}", "c", {}) as store:
            feed = RedisFeed(client := redis.Redis(*relay.server_address), "seeds", "list")
            client.rpush("seeds", "seed")
            store.add([row(1)])
            wait_for(lambda: second.info()["master_link_status"] == "up" and first.wait(1, 100))
            second.replicaof("NO", "ONE")
            first.replicaof("127.0.0.1", new.port)
            relay.primary = new.port
            with pytest.raises(Unavailable, match="read only"):
                store.add([row(2)])
            store.add([row(2)])
            assert len(store.get([row(1).key, row(2).key])) == 2
            asked = {"failed": [], "done": [], "held": [], "count": 1, "lease": 60}
            with pytest.raises(redis.ResponseError, match="read only"):
                feed.exchange(**asked)
            assert [feed.entry(member) for member in feed.exchange(**asked)[1]] == [b"seed"]
        relay.shutdown()
