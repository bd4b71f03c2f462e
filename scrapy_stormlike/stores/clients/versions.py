"""The oldest release of each server on which a store or an index is created."""

from __future__ import annotations

import re

from scrapy_stormlike.errors import ConfigError

OLDEST = {
    "Elasticsearch": "7.10",
    "MariaDB": "10.6",
    "MySQL": "8.0",
    "OpenSearch": "2.0",
    "PostgreSQL": "11.0",
    "Redis": "6.2",
    "Solr": "9.0",
}


def refuse_older(label: str, product: str, version: str, oldest: str = "") -> None:
    """A server that does not tell its version passes."""
    oldest = oldest or OLDEST[product]
    if (found := _numbers(version)) and found < _numbers(oldest):
        raise ConfigError(
            f"{label} runs {product} {version[:40]}, which is too old. "
            f"Use {product} {oldest} or later."
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]{1,9}", version)]
