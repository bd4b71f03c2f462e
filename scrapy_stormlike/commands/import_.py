"""Read what `export --full` wrote, or a live StormCrawler status store.

URLs that the crawl has already are kept as they are, so an import can be repeated.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from itertools import tee
from pathlib import Path

from scrapy_stormlike.batching import batches
from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.frontier.seeding import SeedHosts, name_queues, quick_queue_namer
from scrapy_stormlike.frontier.transfer import exported_crawl, import_lines
from scrapy_stormlike.model import Row, Status
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.stormcrawler.status_import import to_row, was_seed
from scrapy_stormlike.stormcrawler.status_sources import Record, read_status
from scrapy_stormlike.urls import redact

_SKIPS_SHOWN = 20


@dataclass
class Tally:
    imported: int = 0
    known: int = 0
    skipped: dict[str, int] = field(default_factory=dict)

    def lines(self, crawl: str) -> Iterator[str]:
        yield f"{crawl}: {self.imported:,} imported"
        if self.known:
            yield f"{self.known:,} known already, and kept"
        for reason, count in self.skipped.items():
            yield f"{count:,} skipped: {reason}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a file, - for standard input, or a URL such as opensearch+http://host:9200/status, "
        "solr+http://host:8983/solr/status or mysql://user:password@host/crawl",
    )
    parser.add_argument(
        "--table", default="urls", help="StormCrawler's sql.status.table (default: urls)"
    )
    parser.add_argument(
        "--metadata-prefix",
        default="metadata",
        metavar="PREFIX",
        help="StormCrawler's solr.status.metadata.prefix (default: metadata)",
    )


def run(context: Context, args: argparse.Namespace) -> None:
    source = args.source
    if "://" in source:
        context.default_to_ready_made()
        settings = context.settings
        records = read_status(
            source, settings, table=args.table, metadata_prefix=args.metadata_prefix
        )
        with context.open_store() as store:
            tally = _import_records(store, records, settings)
    else:
        tally = Tally(_import_export(context, source))
    if tally.skipped and not (tally.imported or tally.known):
        raise ConfigError(f"{redact(source)} holds no StormCrawler status. Check the name.")
    crawl = context.crawl
    context.report({"crawl": crawl, **asdict(tally)}, lambda: tally.lines(crawl))


def _import_export(context: Context, name: str) -> int:
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        except OSError as error:
            raise ConfigError(f"Cannot read {name}: {error.strerror}.") from None
        lines, again = tee(_decoded(file, "Standard input" if name == "-" else name))
        crawl = exported_crawl(next(filter(str.strip, again), ""))
        del again  # Or it would keep every line.
        context.asked_crawl = context.asked_crawl or crawl
        return import_lines(stack.enter_context(context.open_store()), lines)


def _decoded(lines: Iterable[bytes], name: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        try:
            yield line.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError(
                f"{name}, line {number}, is not UTF-8. Unpack the file, or save it as UTF-8."
            ) from None


def _import_records(store: Store, records: Iterator[Record], settings: Source) -> Tally:
    tally, scope, queue_of = Tally(), SeedHosts(), quick_queue_namer(settings)
    for batch in batches(_rows(records, tally)):
        # Spellings that StormCrawler kept apart may be one URL here. A visited one wins.
        batch.sort(key=lambda row: row.status is not Status.DISCOVERED)
        rows = list({row.key: row for row in batch}.values())
        for row in rows:
            row.host = queue_of(row.url)
        name_queues(rows)
        scope.add(store, [row.url for row in batch if was_seed(row)])
        added = len(rows) - len(store.add(rows))
        tally.imported += added
        tally.known += len(batch) - added
    return tally


def _rows(records: Iterable[Record], tally: Tally) -> Iterator[Row]:
    for record in records:
        try:
            yield to_row(record)
        except ValueError as error:
            tally.skipped[str(error)] = tally.skipped.get(str(error), 0) + 1
            if sum(tally.skipped.values()) <= _SKIPS_SHOWN:
                print(f"Skipped {redact(ascii(record.url))[:200]}: {error}", file=sys.stderr)
