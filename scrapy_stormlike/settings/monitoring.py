"""Metrics and health."""

import re
from typing import Any

from scrapy_stormlike.settings.declare import (
    Kind,
    Setting,
    boolean,
    choice,
    duration,
    from_json,
    optional,
    positive_duration,
    text,
)

_PORTS = re.compile(r"([0-9]{1,5})(?:\s*[-,]\s*([0-9]{1,5}))?")


def _table(value: Any) -> str:
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,49}", name := text.read(value).strip().lower()):
        raise ValueError
    return name


def _ports(value: Any) -> range:
    value = from_json(value)
    written = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not (match := _PORTS.fullmatch(written.strip())):
        raise ValueError
    first, last = int(match[1]), int(match[2] or match[1])
    if not 0 <= first <= last <= 65535:
        raise ValueError
    return range(first, last + 1)


METRICS_INTERVAL = Setting(
    "METRICS_INTERVAL",
    duration.where(lambda seconds: 0.1 <= seconds <= 3600, 'a duration from "100ms" to "1h"'),
    "10s",
    "How often the stats are sampled, for the dashboard and the metrics sink.",
)
METRICS_HISTORY = Setting(
    "METRICS_HISTORY", boolean, True, "Keep the dashboard's history in the status store."
)
METRICS_URL = Setting(
    "METRICS_URL",
    optional(text),
    None,
    "An Elasticsearch, OpenSearch, Solr or SQL URL to which the stats are sent.",
)
METRICS_ROTATION = Setting(
    "METRICS_ROTATION",
    optional(choice("daily", "monthly")),
    None,
    "Elasticsearch and OpenSearch: write to `NAME-YYYY-MM-DD` or `NAME-YYYY-MM`, by UTC.",
)
METRICS_TABLE = Setting(
    "METRICS_TABLE",
    Kind("text", "up to 50 ASCII letters, digits and underscores, with no digit first", _table),
    "stormlike_metrics",
    "SQL: the table of metrics.",
)
METRICS_TTL = Setting(
    "METRICS_TTL",
    positive_duration,
    "never",
    "Delete this crawl's metrics from the sink at this age.",
)
PROMETHEUS_PORT = Setting(
    "PROMETHEUS_PORT",
    optional(Kind("ports", 'a port such as 9410, or a range such as "9410-9419"', _ports)),
    None,
    "Serve `/metrics` and `/health` on this port, or on the first free one of a range.",
)
PROMETHEUS_HOST = Setting(
    "PROMETHEUS_HOST", text, "127.0.0.1", "The address on which `/metrics` and `/health` listen."
)
HEALTH_TIMEOUT = Setting(
    "HEALTH_TIMEOUT",
    positive_duration,
    "10m",
    "A worker is unhealthy once work has been due for this long with no successful fetch.",
)
