"""What can be done with an exporter's output."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from scrapy.exporters import (
    BaseItemExporter,
    CsvItemExporter,
    JsonItemExporter,
    JsonLinesItemExporter,
    XmlItemExporter,
)

_WITH_TAIL = (JsonItemExporter, XmlItemExporter)
_KNOWN_ENDINGS = {
    kind.finish_exporting for kind in (BaseItemExporter, CsvItemExporter, *_WITH_TAIL)
}
_FORMULA = re.compile(r"[\t\r]|\s*(?![-+]?\d+(?:[.,]\d+)?\Z)[-+=@\uff0b\uff0d\uff1d\uff20]")


def is_opaque(kind: type[BaseItemExporter]) -> bool:
    """It may write anything on finishing, as a workbook does, so its output is one piece."""
    return getattr(kind, "finish_exporting", None) not in _KNOWN_ENDINGS


def has_tail(kind: type[BaseItemExporter]) -> bool:
    return issubclass(kind, _WITH_TAIL) or is_opaque(kind)


def is_lines(kind: type[BaseItemExporter]) -> bool:
    return issubclass(kind, JsonLinesItemExporter | CsvItemExporter) and not is_opaque(kind)


def as_text(cell: Any) -> Any:
    """Mark a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


class _TextWriter:
    def __init__(self, writer: Any) -> None:
        self._writer, self.dialect = writer, writer.dialect

    def writerow(self, row: Iterable[Any]) -> Any:
        return self._writer.writerow(map(as_text, row))

    def writerows(self, rows: Iterable[Iterable[Any]]) -> None:
        for row in rows:
            self.writerow(row)


def without_formulas(kind: type[BaseItemExporter]) -> type[BaseItemExporter]:
    if not (isinstance(kind, type) and issubclass(kind, CsvItemExporter)):
        return kind

    class TextCsvItemExporter(kind):  # type: ignore[valid-type,misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.csv_writer: Any = _TextWriter(self.csv_writer)

    return TextCsvItemExporter
