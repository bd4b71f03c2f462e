"""Make URLs due now. Conditions that are given together must all hold."""

import argparse
import re

from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.core.frontier.seeding import queue_namer
from scrapy_stormlike.core.frontier.writes import modify
from scrapy_stormlike.core.policy.transitions import requeued
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.utils.batching import batches
from scrapy_stormlike.utils.urls import host_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="every URL")
    parser.add_argument(
        "--status", type=str.upper, choices=[str(status) for status in Status], help="by status"
    )
    parser.add_argument("--host", type=str.lower, help="by host, or by queue as `status` shows it")
    parser.add_argument("--pattern", help="by a regular expression that is found in the URL")


def run(context: Context, args: argparse.Namespace) -> None:
    if not (args.all or args.status or args.host or args.pattern):
        raise ConfigError("Say which URLs: --all, --status, --host or --pattern.")
    try:
        pattern = re.compile(args.pattern or "")
    except re.error as error:
        raise ConfigError(f"--pattern {args.pattern!r} is not valid: {error}.") from None
    context.require_stored()
    host = args.host and (
        host_of(args.host if "://" in args.host else f"//{args.host}") or args.host
    )

    def matches(row: UrlRecord) -> bool:
        return (not host or host in {row.host, host_of(row.url)}) and bool(pattern.search(row.url))

    count = 0
    with context.open_store() as store:
        queue = host and (
            host if store.hosts([host]) else queue_namer(context.settings)(f"//{host}")
        )
        rows = store.scan(status=Status(args.status) if args.status else None, host=queue or None)
        for keys in batches(row.key for row in rows if matches(row)):
            count += len(modify(store, keys, requeued))
    lines = [f"{context.crawl}: {count:,} requeued"]
    if context.is_batch():
        lines.append(
            "The last run was a batch run. Each begins from nothing, and so fetches every URL "
            "anyway. Requeuing is for incremental runs."
        )
    context.report({"crawl": context.crawl, "requeued": count}, lambda: lines)
