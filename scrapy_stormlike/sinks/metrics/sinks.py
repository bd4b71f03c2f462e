"""Where metrics are sent. Methods block, and are safe to try again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import iso
from scrapy_stormlike.settings.declare import NEVER, Source
from scrapy_stormlike.settings.monitoring import (
    METRICS_ROTATION,
    METRICS_TABLE,
    METRICS_TTL,
    METRICS_URL,
)
from scrapy_stormlike.sinks.metrics.points import MAX_NAME, Point
from scrapy_stormlike.stores.clients import sql
from scrapy_stormlike.stores.clients.endpoint import Rejected
from scrapy_stormlike.stores.clients.urls import engine_of, shown


class MetricsSink(ABC):
    """It connects when first used."""

    @abstractmethod
    def prepare(self) -> None:
        """Create what is missing."""

    @abstractmethod
    def write(self, points: Sequence[Point]) -> None:
        """Store the points, each at most once."""

    @abstractmethod
    def expire(self, crawl: str, before: int) -> None:
        """Delete the crawl's points from before this time."""

    @abstractmethod
    def close(self) -> None: ...


def open_sink(url: str, settings: Source) -> MetricsSink:
    url = url.strip()
    engine = engine_of(url)
    if engine in {"elasticsearch", "opensearch"}:
        if METRICS_TTL(settings) != NEVER and METRICS_ROTATION(settings):
            raise ConfigError(
                f"{METRICS_TTL.full_name} does not go with {METRICS_ROTATION.full_name}. "
                "Remove it, and let the server delete old indices."
            )
        return ElasticsearchSink(url, settings)
    if engine not in {"solr", *sql.SCHEMES}:
        raise ConfigError(
            f"{METRICS_URL.full_name} = {shown(url)!r:.200} is not valid. Use a URL that starts "
            "with elasticsearch+http://, opensearch+http://, solr+http://, postgresql://, "
            "mysql:// or sqlite:///."
        )
    if METRICS_ROTATION(settings):
        raise ConfigError(
            f"{METRICS_ROTATION.full_name} is for Elasticsearch and OpenSearch. "
            f"Remove it, and bound the metrics with {METRICS_TTL.full_name}."
        )
    return SolrSink(url, settings) if engine == "solr" else SqlSink(url, settings)


def _document(point: Point) -> dict[str, Any]:
    return point._asdict() | {"timestamp": iso(point.timestamp)}


def _event(point: Point) -> dict[str, Any]:
    """For a data stream, which guesses each field's type from its first value."""
    numbers = {"value": float(point.value), "delta": float(point.delta)}
    return _document(point) | numbers | {"@timestamp": iso(point.timestamp)}


class ElasticsearchSink(MetricsSink):
    _TYPES = {"timestamp": "date", "value": "double", "delta": "double"}
    _DATE_LENGTHS = {"daily": len("2031-03-04"), "monthly": len("2031-03"), None: 0}

    def __init__(self, url: str, settings: Source) -> None:
        from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient

        self._client = ElasticsearchClient(url, settings)
        self._date_length = self._DATE_LENGTHS[METRICS_ROTATION(settings)]
        self._targets: dict[str, tuple[str, bool]] = {}

    def prepare(self) -> None:
        self._targets.clear()

    def write(self, points: Sequence[Point]) -> None:
        for date, some in groupby(points, lambda point: iso(point.timestamp)[: self._date_length]):
            if date not in self._targets:
                self._targets = {date: self._create(date)}
            index, is_stream = self._targets[date]
            shape = _event if is_stream else _document
            actions = (({"create": {"_id": point.id}}, shape(point)) for point in some)
            for item in self._client.bulk(index, actions):
                if "error" in item and item["status"] != 409:
                    raise self._client.failure(item["status"], item["error"])

    def _create(self, date: str) -> tuple[str, bool]:
        """The name to write to, and whether it is a data stream's."""
        fields = {name: {"type": self._TYPES.get(name, "keyword")} for name in Point._fields}
        # Elasticsearch keeps `metrics-*-*` for data streams. A date with dots is clear of that.
        dates = [f"-{date}", f"-{date.replace('-', '.')}"] if date else [""]
        for index in (names := [self._client.name + ending for ending in dates]):
            try:
                self._client.create_index(index, {"mappings": {"properties": fields}})
            except Rejected as error:
                if "data stream" not in str(error):
                    raise
            else:
                return index, False
        return names[0], True

    def expire(self, crawl: str, before: int) -> None:
        old = [{"term": {"crawl": crawl}}, {"range": {"timestamp": {"lt": iso(before)}}}]
        self._client.request(
            "POST",
            f"{self._client.name}/_delete_by_query",
            {"query": {"bool": {"filter": old}}},
            {"conflicts": "proceed"},
        )

    def close(self) -> None:
        self._client.close()


class SolrSink(MetricsSink):
    def __init__(self, url: str, settings: Source) -> None:
        from scrapy_stormlike.stores.clients.solr import SolrClient

        self._client = SolrClient(url, settings)

    def prepare(self) -> None:
        self._client.create(self._client.name, "stormlike_metrics")

    def write(self, points: Sequence[Point]) -> None:
        self._update([{"id": point.id, **_document(point)} for point in points])

    def expire(self, crawl: str, before: int) -> None:
        from scrapy_stormlike.stores.clients.solr import quoted

        old = f"+crawl:{quoted(crawl)} +timestamp:[* TO {iso(before)}}}"
        self._update({"delete": {"query": old}})

    def _update(self, body: Any) -> None:
        self._client.request(f"{self._client.name}/update", {"commitWithin": 5000}, body)

    def close(self) -> None:
        self._client.close()


class SqlSink(MetricsSink):
    _TIME_TYPES = {"sqlite": "TEXT", "postgresql": "TIMESTAMPTZ", "mysql": "DATETIME(3)"}

    def __init__(self, url: str, settings: Source) -> None:
        self._db = sql.connect(url)
        self._table = METRICS_TABLE(settings)

    def prepare(self) -> None:
        if not self._db.has_table(self._table):
            self._db.set_up(self._create)

    def _create(self) -> None:
        db, table = self._db, self._table
        if not db.has_table(table):
            db.execute(
                f"CREATE TABLE {table} (id VARCHAR(32) PRIMARY KEY, "
                f"timestamp {self._TIME_TYPES[db.dialect]} NOT NULL, crawl TEXT NOT NULL, "
                f"worker TEXT NOT NULL, name VARCHAR({MAX_NAME}) NOT NULL, "
                "value DOUBLE PRECISION NOT NULL, delta DOUBLE PRECISION NOT NULL)"
                + (" CHARACTER SET utf8mb4 COLLATE utf8mb4_bin" if db.dialect == "mysql" else "")
            )
            db.execute(f"CREATE INDEX {table}_time ON {table} (timestamp)")

    def write(self, points: Sequence[Point]) -> None:
        rows = [(point.id, self._time(point.timestamp), *point[1:]) for point in points]
        columns = ("id", *Point._fields)
        self._db.transaction(lambda: self._db.insert(self._table, columns, rows, key=["id"]))

    def expire(self, crawl: str, before: int) -> None:
        statement = f"DELETE FROM {self._table} WHERE timestamp < ? AND crawl = ?"
        self._db.transaction(lambda: self._db.execute(statement, self._time(before), crawl))

    def _time(self, epoch_ms: int) -> str:
        return iso(epoch_ms).removesuffix("Z" if self._db.dialect == "mysql" else "")

    def close(self) -> None:
        self._db.close()
