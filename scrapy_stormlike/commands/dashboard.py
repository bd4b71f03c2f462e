"""Serve a read-only page about the crawl, to this machine only."""

from __future__ import annotations

import argparse
import signal
import sys
from contextlib import closing, suppress

from scrapy_stormlike.api.dashboard.server import listen
from scrapy_stormlike.api.dashboard.views import Views
from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.core.frontier.runs import latest_rows_name
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.stores.base import Store

_PORTS = range(8410, 8420)


class _Rows:
    """Follows a crawl from one batch run to the next."""

    def __init__(self, context: Context) -> None:
        self._context, self._name = context, context.crawl
        self._crawl = self._rows = context.read_store()

    def latest(self) -> Store:
        if (name := latest_rows_name(self._crawl, self._context.crawl)) != self._name:
            last, self._rows, self._name = self._rows, self._context.read_store(name), name
            if last is not self._crawl:
                last.close()
        return self._rows

    def close(self) -> None:
        for store in {self._crawl, self._rows}:
            store.close()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, metavar="N", help=f"default: the first free one from {_PORTS[0]}"
    )


def run(context: Context, args: argparse.Namespace) -> None:
    if args.port is not None and not 0 <= args.port <= 65535:
        raise ConfigError(f"--port {args.port} is not valid. Use 1 to 65535, or 0 for any.")
    context.require_stored()
    with closing(_Rows(context)) as rows:
        views = Views(context.crawl, context.settings, context.spider, rows.latest)
        with listen(views, _PORTS if args.port is None else [args.port]) as server:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                line = f"The dashboard of {context.crawl} is at {server.url} (Ctrl-C stops it)."
                context.report({"url": server.url}, lambda: [line])
                sys.stdout.flush()
                server.serve_forever()
