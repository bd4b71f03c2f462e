"""Stats in Prometheus's text format."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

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
    families: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for stat, value in sorted({**_ZEROS, **numbers}.items()):
        labels = {"crawl": crawl}
        if prefix := next(filter(stat.startswith, _LABELS), None):
            labels[_LABELS[prefix]] = stat.removeprefix(prefix)
            family = _family(prefix[:-1])
        elif _OURS.fullmatch(stat):
            family = _family(stat)
            value = value / 1000 if stat.endswith("_ms") else value
        else:
            labels["name"] = stat
            family = "scrapy_stat", "untyped", "The stats of Scrapy and of the project."
        written = ",".join(f'{name}="{_escape(text)}"' for name, text in labels.items())
        families[family].append(f"{family[0]}{{{written}}} {value!r}\n")
    return "".join(
        f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{''.join(samples)}"
        for (name, kind, meaning), samples in families.items()
    )


def _family(stat: str) -> tuple[str, str, str]:
    name, meaning = re.sub("_ms$", "_seconds", stat).replace("/", "_"), f"From the stat {stat}."
    return (name, "gauge", meaning) if _GAUGE.match(stat) else (f"{name}_total", "counter", meaning)


def _escape(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
