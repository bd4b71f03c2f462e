"""A crawl at a glance, as plain data."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from scrapy_stormlike.core.frontier.records import Run, live_workers, read_run
from scrapy_stormlike.core.frontier.report import Report, stats_of_run
from scrapy_stormlike.core.frontier.runs import read_history
from scrapy_stormlike.model import Status, iso
from scrapy_stormlike.sinks.indexers.brake import braked_hosts
from scrapy_stormlike.stores.base import Host, Store


def _time(epoch_ms: int | None) -> str | None:
    return iso(epoch_ms) if epoch_ms else None


def describe_host(host: Host, now: int) -> dict[str, Any]:
    is_paused = bool(host.state.get("paused")) and (host.parked or host.not_before > now)
    return {
        "host": host.name,
        "urls": sum(host.counts.values()),
        "backlog": host.counts.get(Status.DISCOVERED, 0),
        "delay": host.state.get("delay", 0),
        "worker": host.owner,
        "paused": host.state["paused"] if is_paused else None,
        "paused_until": _time(host.not_before) if is_paused else None,
        "capped": bool(host.state.get("capped")),
    }


def _report_of_killed(store: Store, due: int) -> Report:
    """As of its last commit."""
    report = Report.of("interrupted", "killed", stats_of_run(store))
    report.undone = {"stopped: killed": due} if due else {}
    return report


def overview(store: Store, hosts: int = 10) -> dict[str, Any]:
    now = store.now()
    summary, run = store.summary(now), read_run(store)
    # The rows of a batch run may be gone, and only its report left.
    if not summary.statuses and (last := read_history(store).last):
        run = Run.load(last)
    workers = live_workers(store)
    if run.number and not (run.report or run.ended or run.continuous or workers):
        run.report = asdict(_report_of_killed(store, summary.due))
    return {
        "run": {
            "number": run.number,
            "started": _time(run.started),
            "ended": _time(run.ended),
            "continuous": run.continuous,
            "mode": "batch" if run.batch else "incremental",
            "report": run.report,
        },
        "total": sum(summary.statuses.values()),
        "counts": {str(status): summary.statuses.get(status, 0) for status in Status},
        "due": summary.due,
        "scheduled": summary.scheduled,
        "next_due": _time(summary.next_due),
        "errors": dict(sorted(summary.causes.items(), key=lambda pair: -pair[1])),
        "deletions_held": braked_hosts(store),
        "hosts": [describe_host(host, now) for host in store.top_hosts(hosts)],
        "workers": [
            {
                "name": worker.name,
                "started": _time(worker.started),
                "busy": worker.busy,
                "hosts": worker.hosts,
                "visits": worker.visits,
            }
            for worker in workers
        ],
    }
