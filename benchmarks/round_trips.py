"""Round trips to a distant store for each page of a chain of next-page links.

python -m benchmarks.round_trips postgresql redis --delay 0.05
"""

from __future__ import annotations

import argparse
import socket
import socketserver
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.harness import Table
from tests.support.project import Project
from tests.support.servers import SERVERS, open_server
from tests.support.web import Web, page

MOST = 5


class CountingProxy(socketserver.ThreadingTCPServer):
    """A round trip begins whenever a client speaks after the server has."""

    daemon_threads = True

    def __init__(self, url: str, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.delay = urlsplit(url), delay
        login, at, _ = self.target.netloc.rpartition("@")
        netloc = f"{login}{at}127.0.0.1:{self.server_address[1]}"
        self.url = self.target._replace(netloc=netloc).geturl()
        self.trips: list[float] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        target, self.answered = self.server.target, True
        with socket.create_connection((target.hostname, target.port)) as store, suppress(OSError):
            for side in (store, self.request):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=[store], daemon=True).start()
            while data := self.request.recv(1 << 20):
                if self.answered:
                    self.answered = False
                    self.server.trips.append(time.monotonic())
                    time.sleep(self.server.delay)
                store.sendall(data)
            store.shutdown(socket.SHUT_RDWR)

    def _answer(self, store: socket.socket) -> None:
        with suppress(OSError):
            while data := store.recv(1 << 20):
                self.answered = True
                self.request.sendall(data)


def measure(url: str, delay: float, pages: int) -> tuple[float, float]:
    """Round trips and seconds a page, from the request for the first to that for the last."""
    with (
        closing(CountingProxy(url, delay)) as proxy,
        closing(Web()) as web,
        tempfile.TemporaryDirectory() as folder,
        closing(Project(Path(folder))) as project,
    ):
        site = web.site({f"/{n}": page(f"/{min(n + 1, pages)}") for n in range(pages + 1)})
        project.spiders(f"class S(StormSpider):\n name = 's'\n start_urls = {[site.url('/0')]}")
        project.crawl("s", STORMLIKE_STATUS_URL=proxy.url)
        times = [hit.at for hit in site.hits if hit.path in site.pages]
        assert len(times) == pages + 1
        trips = sum(times[0] <= at <= times[-1] for at in proxy.trips)
        return trips / pages, (times[-1] - times[0]) / pages


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="+", choices=SERVERS)
    parser.add_argument("--delay", type=float, default=0.05, help="seconds a round trip")
    parser.add_argument("--pages", type=int, default=200)
    args, table = parser.parse_args(), Table()
    for name in args.stores:
        with open_server(name) as server:
            trips, seconds = measure(server.url(), args.delay, args.pages)
        table.row(f"A chain on {name}", f"{seconds:.2f} s a page", trips, most=MOST, unit=" trips")
    return table.all_reached


if __name__ == "__main__":
    sys.exit(not main())
