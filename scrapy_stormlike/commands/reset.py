"""Forget a crawl: its URLs, stored requests, cookies and history. Its index and files stay."""

import argparse
import sys

from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.frontier.records import live_workers
from scrapy_stormlike.phrases import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def run(context: Context, args: argparse.Namespace) -> None:
    context.require_stored()
    with context.open_store() as store:
        if workers := live_workers(store):
            names = ", ".join(worker.name for worker in workers)
            raise ConfigError(f"The crawl is running. Stop its workers first: {names}")
        count = sum(store.summary(store.now()).statuses.values())
        if not args.yes:
            question = f"Forget the crawl {context.crawl!r} and its {counted(count, 'URL')}? [y/N] "
            print(question, end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in {"y", "yes"}:
                raise ConfigError("Nothing was changed. Answer y, or pass --yes.")
        store.reset()
    context.report(
        {"crawl": context.crawl, "removed": count},
        lambda: [f"{context.crawl}: {counted(count, 'URL')} forgotten"],
    )
