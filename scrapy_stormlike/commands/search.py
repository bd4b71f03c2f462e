"""Query the crawl's index for the documents that have all of the words."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.indexing import INDEX_URL
from scrapy_stormlike.sinks.indexers import open_indexer
from scrapy_stormlike.sinks.indexers.base import Hit

_MAX_HITS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="WORD")
    parser.add_argument(
        "--limit", type=int, default=10, metavar="N", help="the most hits to show (default: 10)"
    )


def run(context: Context, args: argparse.Namespace) -> None:
    if not 1 <= args.limit <= _MAX_HITS:
        raise ConfigError(f"--limit {args.limit} is not valid. Use 1 to {_MAX_HITS}.")
    settings = context.index_settings
    with open_indexer(INDEX_URL(settings), settings) as indexer:
        hits = indexer.search(" ".join(args.words), args.limit)
    context.report([hit._asdict() for hit in hits], lambda: _lines(hits))


def _lines(hits: list[Hit]) -> Iterator[str]:
    if not hits:
        yield "Nothing matches."
    for rank, hit in enumerate(hits, 1):
        heading, *rest = [part for part in (hit.title, hit.url, hit.snippet) if part] or [""]
        if rank > 1:
            yield ""
        yield f"{rank:>2}. {heading}"
        yield from (f"    {line}" for line in rest)
