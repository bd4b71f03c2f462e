"""Serve a read-only page about the crawl, to this machine only."""

from __future__ import annotations

import argparse
import signal
import sys
from contextlib import suppress

from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.dashboard.server import listen
from scrapy_stormlike.dashboard.views import Views
from scrapy_stormlike.errors import ConfigError

_PORTS = range(8410, 8420)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, metavar="N", help=f"default: the first free one from {_PORTS[0]}"
    )


def run(context: Context, args: argparse.Namespace) -> None:
    if args.port is not None and not 0 <= args.port <= 65535:
        raise ConfigError(f"--port {args.port} is not valid. Use 1 to 65535, or 0 for any.")
    context.require_stored()
    with context.read_store() as store:
        views = Views(context.crawl, context.settings, context.spider, store)
        with listen(views, _PORTS if args.port is None else [args.port]) as server:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                line = f"The dashboard of {context.crawl} is at {server.url} (Ctrl-C stops it)."
                context.report({"url": server.url}, lambda: [line])
                sys.stdout.flush()
                server.serve_forever()
