"""Stats in Prometheus's text format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import SimpleNamespace

from prometheus_client import Metric, generate_latest

# The rest of a name that begins like these becomes a label.
_LABELS = {
    "stormlike/crawl/errors.": "cause",
    "stormlike/crawl/host_backlog.": "host",
    "stormlike/crawl/host_urls.": "host",
    "stormlike/crawl/urls/": "status",
    "stormlike/filtered/": "rule",
    "stormlike/pages/": "change",
    "stormlike/parse_errors/": "stage",
    "stormlike/parsed/": "kind",
    "stormlike/refused/": "reason",
    "stormlike/status/": "status",
    "stormlike/trimmed/": "reason",
    "stormlike/updates/": "source",
    "stormlike/warc/": "type",
}
_GAUGE = re.compile(
    r"stormlike/(?:(?:buffer/(?!timed_out)|crawl/|health/|recent/)|(?:run|not_due)$)"
)
_OURS = re.compile(r"stormlike(?:/[a-z_]+)+")
# A rate misses the first step of a counter that was never seen at zero.
_ZEROS = dict.fromkeys(
    [
        *(f"stormlike/fetch/{name}" for name in ("pages", "bytes", "time_ms", "queue_ms")),
        *(f"stormlike/index/{name}" for name in ("indexed", "filtered", "bulks")),
        "stormlike/store/commits",
        "robotstxt/response_count",
    ],
    0.0,
)


def render(numbers: Mapping[str, float], crawl: str) -> str:
    """Our stats become metrics of their own. All others are `scrapy_stat{name="…"}`."""
    families: dict[str, Metric] = {}
    for stat, value in sorted({**_ZEROS, **numbers}.items()):
        labels = {"crawl": crawl.encode(errors="replace").decode()}
        if prefix := next(filter(stat.startswith, _LABELS), None):
            labels[_LABELS[prefix]] = stat.removeprefix(prefix)
            family = _family(prefix[:-1])
        elif _OURS.fullmatch(stat):
            family = _family(stat)
            value = value / 1000 if stat.endswith("_ms") else value
        else:
            labels["name"] = stat
            family = Metric("scrapy_stat", "The stats of Scrapy and of the project.", "untyped")
        name = f"{family.name}_total" if family.type == "counter" else family.name
        families.setdefault(name, family).add_sample(name, labels, value)
    return generate_latest(SimpleNamespace(collect=families.values)).decode()


def _family(stat: str) -> Metric:
    name = re.sub("_ms$", "_seconds", stat).replace("/", "_")
    return Metric(name, f"From the stat {stat}.", "gauge" if _GAUGE.match(stat) else "counter")
