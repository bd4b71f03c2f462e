"""Naming a feed's batch, and telling a CSV header from the rows."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from scrapy.exporters import CsvItemExporter
from scrapy.extensions import feedexport

from scrapy_stormlike._internals import require


def batch_uri(exporter: Any, slot: feedexport.FeedSlot, batch_id: int) -> str:
    """The URI that Scrapy would now give to that batch of the slot's feed."""
    require(exporter, "_get_uri_params")
    previous = SimpleNamespace(batch_id=batch_id - 1)
    params = exporter._get_uri_params(slot.spider, slot.feed_options["uri_params"], previous)
    fill: Callable[[str, Any], str] = getattr(feedexport, "apply_uri_params", str.__mod__)
    return fill(slot.uri_template, params)


def around_header(exporter: CsvItemExporter, hook: Callable[[Callable[[], None]], None]) -> None:
    """At the first item, call `hook` with the function that writes the header."""
    require(exporter, "_write_headers_and_set_fields_to_export")
    write = exporter._write_headers_and_set_fields_to_export

    def replacement(item: Any) -> None:
        # Scrapy warns of fields that fit no column, unless the user chose the columns.
        exporter._autodetected_fields = not exporter.fields_to_export
        hook(lambda: write(item))

    exporter._write_headers_and_set_fields_to_export = replacement  # type: ignore[method-assign]
