"""Show a crawl's counts by status, what is due and when, its top hosts, workers and errors."""

import argparse
from collections.abc import Iterator
from typing import Any

from scrapy_stormlike.api.explaining.wording import when
from scrapy_stormlike.api.overview import overview
from scrapy_stormlike.commands.context import Context
from scrapy_stormlike.core.frontier.report import Report
from scrapy_stormlike.utils.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hosts", type=int, default=10, metavar="N", help="how many hosts to show")


def run(context: Context, args: argparse.Namespace) -> None:
    context.require_stored()
    with context.read_latest() as store:
        state = {"crawl": context.crawl, **overview(store, max(1, args.hosts))}
    context.report(state, lambda: _lines(state))


def _run_line(state: dict[str, Any]) -> str:
    run = state["run"]
    if not run["number"]:
        return "not started"
    kind = "continuous run" if run["continuous"] else f"{run['mode']} run"
    if run["ended"]:
        outcome = f": {run['report']['outcome']}" if run["report"] else ""
        return f"{kind} {run['number']} ended {when(run['ended'])}{outcome}"
    how = "under way" if state["workers"] else "stopped, and resumes at the next start"
    return f"{kind} {run['number']}, begun {when(run['started'])}, is {how}"


def _host_line(host: dict[str, Any]) -> str:
    notes = [f"{host['backlog']:,} not fetched yet"] if host["backlog"] else []
    notes += [f"delay {host['delay']:g} s"] if host["delay"] else []
    notes += [f"paused: {host['paused']}"] if host["paused"] else []
    notes += ["capped by its budget"] if host["capped"] else []
    return f"  {host['urls']:>11,}  {host['host']}" + (f"  ({', '.join(notes)})" if notes else "")


def _lines(state: dict[str, Any]) -> Iterator[str]:
    yield f"{state['crawl']}: {_run_line(state)}"
    if report := state["run"]["report"]:
        yield from (f"  {line}" for line in Report.load(report).lines())
    yield f"\nURLs: {state['total']:,}"
    yield from (f"  {count:>11,}  {status}" for status, count in state["counts"].items())
    later = f", the next at {when(state['next_due'])}" if state["next_due"] else ""
    yield f"\nDue now: {state['due']:,}. Due later: {state['scheduled']:,}{later}."
    if state["errors"]:
        yield "\nErrors by cause"
        yield from (f"  {count:>11,}  {cause}" for cause, count in state["errors"].items())
    if held := state["deletions_held"]:
        yield f"\nDeletions from the index are held for: {', '.join(held)}"
        yield "To review them: scrapy stormlike purge --held"
    if state["hosts"]:
        yield "\nTop hosts"
        yield from map(_host_line, state["hosts"])
    yield f"\nWorkers: {len(state['workers'])}"
    for worker in state["workers"]:
        doing = "busy" if worker["busy"] else "idle"
        hosts, visits = counted(worker["hosts"], "host"), counted(worker["visits"], "visit")
        yield f"  {worker['name']}  {doing}, {hosts}, {visits}"
