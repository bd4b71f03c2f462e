"""Telling a table from a list of seed lines, and reading either.

`csv.Sniffer` cannot: commas and semicolons are also at home in URLs.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from typing import NamedTuple

from scrapy_stormlike.core.seeds import lines
from scrapy_stormlike.core.seeds.lines import PADDING, SCHEME, with_scheme
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Outlink

_SEPARATORS = "\t;,|"
_URL_TITLES = (  # The likeliest first.
    r"(?:seed |start )?ur[li]s?|seeds?",
    r"(?:web ?)?(?:sites?|address|page)|links?|homepage|href|loc|origin",
    r"domains?(?: name)?|hosts?|hostname",
    r".*\b(?:url|link|website|domain)\b.*",
)
_PAIR = re.compile(r"[\w.-]+=")
_CSV_NAME = re.compile(r"\.csv(?:\.\w+)?$", re.I)
_ENDS_URL = re.compile(r".*/|(?:\w+://)?[^/?]*")


@dataclass(frozen=True)
class SeedLines:
    header_line: int = 0

    def rows(self, text: Iterable[str], name: str) -> Iterator[tuple[int, list[str]]]:
        return ((n, [line]) for n, line in islice(enumerate(text, 1), self.header_line, None))

    def address(self, cells: list[str]) -> str:
        return cells[0]

    def seed(self, cells: list[str]) -> Outlink | None:
        return lines.parse_line(cells[0], bare=True)

    def unnamed(self, cells: list[str]) -> int:
        return (
            lines.count_unnamed(cells[0].strip(PADDING).split("\t")[1:]) if "\t" in cells[0] else 0
        )


@dataclass(frozen=True)
class Table:
    separator: str
    column: int
    """Of the URLs."""
    header_line: int
    titles: list[str]

    @cached_property
    def _keys(self) -> list[str]:
        """`Section` is `section`, but a name such as `isSitemap` keeps its case."""
        return [t if re.search("[a-z][A-Z]", t) else t.lower() for t in self.titles]

    def rows(self, text: Iterable[str], name: str) -> Iterator[tuple[int, list[str]]]:
        number = self.header_line + 1
        try:
            for last, cells in _rows(islice(text, self.header_line, None), self.separator, True):
                yield number, cells
                number = self.header_line + last + 1
        except csv.Error:
            raise ConfigError(
                f"{name}, line {number}: a quoted cell does not end where it should. Put quotes "
                "around the whole cell, and double those within it."
            ) from None

    def address(self, cells: list[str]) -> str:
        return cells[self.column] if self.column < len(cells) else ""

    def seed(self, cells: list[str]) -> Outlink | None:
        lines.check_length(self.separator.join(cells))
        if not any(cells) or cells == self.titles or cells[0] == "sep=":
            return None
        url = with_scheme(self.address(cells))
        if cells[0].startswith("#"):
            if self.column and SCHEME.match(url):
                raise ValueError("its line starts with #, as a comment does")
            return None
        if not SCHEME.match(url):
            raise ValueError(f"column {self.column + 1} holds no URL or domain")
        if self.titles and self.separator != "\t" and any(cells[len(self.titles) :]):
            raise ValueError(f"it has more cells than the header; quote any with {self.separator}")
        others = list(zip_longest(self._keys, cells, fillvalue=""))
        del others[self.column]
        return lines.to_seed(url, (p if p[0] else lines.split_pair(p[1]) for p in others))

    def unnamed(self, cells: list[str]) -> int:
        pairs = enumerate(zip_longest(self.titles, cells, fillvalue=""))
        return lines.count_unnamed(c for n, (title, c) in pairs if not title and n != self.column)


class _Reading(NamedTuple):
    """A sample, as one separator splits it."""

    table: Table
    rows: list[list[str]]
    """Those with a URL."""
    rivals: list[int]
    """Other columns that could as well be the one."""

    def merit(self) -> tuple[bool, int, bool]:
        split = [cells for cells in self.rows if len(cells) > 1]
        return len(self.table.titles) > 1, len(split), self.is_evident()

    def is_evident(self) -> bool:
        """Whether a separator stands somewhere that it would hardly stand within a URL."""
        return self.table.column > 0 or any(
            _ENDS_URL.fullmatch(url) or not all(rest) or " " in "".join(rest)
            for url, *rest in self.rows
            if rest
        )


def find_layout(sample: list[str], name: str) -> SeedLines | Table:
    """How to read the file that starts with `sample`. ConfigError if that is ambiguous."""
    readings = filter(None, (_read(sample, separator) for separator in _SEPARATORS))
    if (best := max(readings, key=_Reading.merit, default=None)) is None:
        return SeedLines()
    table = best.table
    if _has_seed_lines(sample) or not _is_table(best, sample, name):
        return SeedLines(table.header_line)
    if best.rivals:
        columns = " and ".join(str(column + 1) for column in sorted([table.column, *best.rivals]))
        raise ConfigError(
            f"{name}: columns {columns} each hold URLs or domains. Give the one with the seeds "
            "the header `url`."
        )
    return table


def _has_seed_lines(sample: list[str]) -> bool:
    """Whether all that follows a URL and a tab is `key=value`, and there is some."""
    split = (map(lines.unquoted, line.strip(PADDING).split("\t")) for line in sample)
    fields = [field for url, *rest in split if _is_address(url) for field in rest if field]
    return bool(fields) and all(map(_PAIR.match, fields))


def _is_table(reading: _Reading, sample: list[str], name: str) -> bool:
    table, rows = reading.table, reading.rows
    if table.titles or table.column:
        return len(table.titles) > 1 or table.column > 0
    widths = {len(cells) for cells in rows}
    if table.separator == "\t" or widths == {1}:
        return False
    is_even, is_csv = len(widths) == 1, bool(_CSV_NAME.search(name))
    is_quoted = any(f'"{table.separator}' in s or f'{table.separator}"' in s for s in sample)
    is_evident = is_quoted or reading.is_evident()
    if is_csv and is_even != is_evident:
        raise ConfigError(
            f"{name}: it is unclear whether {table.separator!r} separates columns or is part of "
            "the URLs. Add a header line, such as `url` for one column, or "
            f"`url{table.separator}section` for two."
        )
    return is_even and is_evident


def _read(sample: list[str], separator: str) -> _Reading | None:
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):
        rows += _rows(sample, separator, False)
    # `#` alone is the title of a column of row numbers.
    rows = [(n, row) for n, row in rows if any(row) and (row[0] == "#" or row[0][:1] != "#")]
    counts = Counter(i for _, row in rows for i, cell in enumerate(row) if _is_address(cell))
    if not counts:
        return None
    most = max(counts.values())
    tables = [_table(rows, separator, column) for column in sorted(counts)]

    def merit(table: Table) -> tuple[int, bool, bool]:
        has_urls = any(SCHEME.match(table.address(row)) for _, row in rows)
        return _title_rank(table.address(table.titles)), 2 * counts[table.column] > most, has_urls

    best = max(tables, key=merit)
    rivals = [table.column for table in tables if table != best and merit(table) == merit(best)]
    return _Reading(best, [row for _, row in rows if _is_address(best.address(row))], rivals)


def _table(rows: list[tuple[int, list[str]]], separator: str, column: int) -> Table:
    """With the likeliest header of the rows above the column's first URL."""
    table, best = Table(separator, column, 0, []), (False, 1)
    for number, row in rows:
        if _is_address(title := table.address(row)):
            break
        titles = list(filter(None, row))
        is_data = any(cell.isdigit() or _is_address(cell) for cell in titles)
        is_known = _title_rank(title) > 0
        merit = is_known, len(titles)
        # Of two rows that look alike, the second is data, unless it names the column too.
        if merit >= best if is_known else (merit > best and title and not is_data):
            table, best = Table(separator, column, number, row), merit
    return table


def _rows(text: Iterable[str], separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line number and cells."""
    ended = (line[: lines.MAX_LINE + 1].strip(" \ufeff") + "\n" for line in text)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, [cell.strip(PADDING) for cell in row]) for row in reader)


def _title_rank(title: str) -> int:
    words = re.sub(r"[_-]", " ", title[:100].lower())
    ranks = (len(_URL_TITLES) - i for i, t in enumerate(_URL_TITLES) if re.fullmatch(t, words))
    return next(ranks, 0)


def _is_address(cell: str) -> bool:
    return bool(SCHEME.match(with_scheme(cell)))
