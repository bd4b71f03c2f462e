"""Add seeds to a crawl, whether or not it is running."""

import argparse
import gc
import sys

from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.core.frontier.records import INJECTED, read_run
from scrapy_stormlike.core.frontier.seeding import (
    SeedHosts,
    name_queues,
    quick_queue_namer,
    seed_row,
)
from scrapy_stormlike.core.frontier.writes import write_discoveries
from scrapy_stormlike.core.policy.transitions import Transitions
from scrapy_stormlike.core.seeds import find_sources, read_seeds
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.utils.batching import batches
from scrapy_stormlike.utils.urls.spellings import are_namesakes
from scrapy_stormlike.utils.wording import counted

_BATCH = 5000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "seeds", nargs="+", metavar="SEED", help="a URL, a file or glob of seed lines, or -"
    )


def _by_key(rows: list[UrlRecord]) -> list[dict[str, UrlRecord]]:
    """Different pages that share a key must be written one after the other."""
    groups: list[dict[str, UrlRecord]] = [{}]
    for row in rows:
        if are_namesakes(groups[0].get(row.key, row).url, row.url):
            groups.append({row.key: row})
        else:
            groups[0][row.key] = row
    return groups


def run(context: Context, args: argparse.Namespace) -> None:
    context.default_to_ready_made()
    settings = context.settings
    transitions, queue_of, scope = Transitions(settings), quick_queue_namer(settings), SeedHosts()
    counts = {"added": 0, "known": 0, "skipped": 0}
    unnamed = 0

    def leave_out(cells: int) -> None:
        nonlocal unnamed
        unnamed += cells

    def skip(message: str) -> None:
        counts["skipped"] += 1
        print(message, file=sys.stderr)

    # A batch makes no cycles, and collecting while it is built would cost a fifth of the time.
    gc.set_threshold(10 * _BATCH)
    sources = find_sources(args.seeds, settings)
    with context.open_store() as store:
        schedule = read_run(store).schedule(store)
        for seeds in batches(read_seeds(sources, skip, leave_out), _BATCH):
            new = [seed_row(seed, queue_of(seed.url), transitions, schedule) for seed in seeds]
            name_queues(new)
            store.put_values({INJECTED: store.now()})
            scope.add(store, new)
            added = sum(
                len(write_discoveries(store, rows, transitions, schedule)[0])
                for rows in _by_key(new)
            )
            counts["added"] += added
            counts["known"] += len(seeds) - added
    if counts["skipped"] and not counts["added"] + counts["known"]:
        raise ConfigError("None of the seeds is valid.")
    if unnamed:
        advice = "Metadata needs a header, or the form key=value."
        print(f"Left out {counted(unnamed, 'cell')} without a name. {advice}", file=sys.stderr)
    context.report(
        {"crawl": context.crawl, **counts},
        lambda: [f"{context.crawl}: " + ", ".join(f"{n:,} {what}" for what, n in counts.items())],
    )
