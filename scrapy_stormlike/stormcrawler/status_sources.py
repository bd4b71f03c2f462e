"""Reading a live StormCrawler status index, core or table, as 1.x and later releases write it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Metadata, to_metadata
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.stores.clients.urls import engine_of, shown

_PAGE = 1000


class Record(NamedTuple):
    """One URL's fields, not yet checked."""

    url: Any
    status: Any
    next_fetch: Any
    """ISO text, epoch milliseconds, or None for never."""
    metadata: Metadata


def read_status(
    url: str, settings: Source, *, table: str = "urls", metadata_prefix: str = "metadata"
) -> Iterator[Record]:
    """Every record of the store at `url`, which is only read."""
    engine = engine_of(url)
    if engine in {"elasticsearch", "opensearch"}:
        return _from_index(url, settings)
    if engine == "solr":
        return _from_core(url, settings, metadata_prefix.removesuffix(".") + ".")
    if engine in {"mysql", "mariadb"}:
        return _from_table(url, table)
    raise ConfigError(
        f"{shown(url)} is no StormCrawler status store. Use opensearch+http://host:9200/status "
        "(or elasticsearch+http), solr+http://host:8983/solr/status or mysql://user@host/crawl. "
        "To move a crawl of our own, import what `export --full` writes."
    )


def _from_index(url: str, settings: Source) -> Iterator[Record]:
    from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient

    with closing(ElasticsearchClient(url, settings)) as client:
        for hit in client.scroll(client.name, {"size": _PAGE}):
            fields = hit.get("_source", {})
            stored = fields.get("metadata")
            metadata = {
                key.replace("%2E", "."): values
                for key, values in to_metadata(stored if isinstance(stored, dict) else {}).items()
                if key != "hostname"  # The partition key.
            }
            yield _record(fields, metadata)


def _from_core(url: str, settings: Source, prefix: str) -> Iterator[Record]:
    from scrapy_stormlike.stores.clients.solr import SolrClient

    with closing(SolrClient(url, settings)) as client:
        for fields in client.scroll(client.name, {"rows": _PAGE, "fl": "*"}, "url"):
            own = {k.removeprefix(prefix): v for k, v in fields.items() if k.startswith(prefix)}
            yield _record(fields, to_metadata(own))


def _record(fields: dict[str, Any], metadata: Metadata) -> Record:
    values = (fields.get(name) for name in ("url", "status", "nextFetchDate"))
    url, status, date = (v[0] if isinstance(v, list) and v else v for v in values)
    return Record(url, status, date, metadata)


def _from_table(url: str, table: str) -> Iterator[Record]:
    from scrapy_stormlike.stores.clients.sql import connect

    if not re.fullmatch(r"\w{1,64}", table, re.ASCII):
        raise ConfigError(f"--table {table!r} is not valid. Use letters, digits and _.")
    with closing(connect(url)) as database:
        if not database.has_table(table):
            raise ConfigError(f"{database.label} has no table {table}. Name it with --table.")
        select = (
            f"SELECT url, status, UNIX_TIMESTAMP(nextfetchdate), metadata FROM `{table}` "
            "WHERE url > ? ORDER BY url LIMIT ?"
        )
        last = ""
        while rows := database.query(select, last, _PAGE):
            for address, status, seconds, text in rows:
                # "Never" does not fit a TIMESTAMP, and so is stored as zero.
                due = int(seconds * 1000) if seconds else None
                yield Record(address, status, due, split_metadata(text or ""))
            last = rows[-1][0]


def split_metadata(text: str) -> Metadata:
    """The `key=value` pairs between the tabs of a table's column."""
    metadata: Metadata = {}
    for token in text.split("\t"):
        key, _, value = token.partition("=")
        if key and value.strip():
            metadata.setdefault(key, []).append(value)
    return metadata
