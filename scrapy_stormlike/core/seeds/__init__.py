"""Seeds: URLs, and files of seed lines or tables."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from scrapy_stormlike.core.seeds.files import text_files
from scrapy_stormlike.core.seeds.lines import MAX_LINE, NEXT_URL, SCHEME, parse_line
from scrapy_stormlike.core.seeds.tables import find_layout
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.settings import resources
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.utils.urls import redact

__all__ = ["MAX_LINE", "find_sources", "parse_line", "read_seeds", "split_sources"]

_SAMPLE_LINES = 200


def split_sources(given: str | Iterable[str]) -> list[str]:
    """The parts of `-a seeds=`. A comma within a URL stays, unless another seed follows it."""
    if not isinstance(given, str):
        return list(map(str, given))
    sources: list[str] = []
    for part in filter(None, NEXT_URL.split(given.strip())):
        pieces = [part] if resources.exists(part) else part.split(",")
        if SCHEME.match(part):
            cut = next((i for i, p in enumerate(pieces) if i and _names_files(p)), len(pieces))
            pieces = [",".join(pieces[:cut]), *pieces[cut:]]
        sources += [piece.strip() for piece in pieces if piece.strip()]
    return sources


def _names_files(name: str) -> bool:
    return bool(name.strip()) and bool(_matches(name.strip()))


def _matches(pattern: str) -> list[str]:
    path = Path(pattern).expanduser()
    try:
        if path.is_dir():
            return sorted(str(p) for p in path.iterdir() if p.is_file() and p.name[0] != ".")
        if path.exists():
            return [str(path)]
    except OSError:
        return []
    return sorted(name for name in glob.glob(str(path), recursive=True) if Path(name).is_file())  # noqa: PTH207


def find_sources(sources: Iterable[str], settings: Source) -> list[str]:
    """URLs and `-` as they are, and files for all else. A name that finds none is an error."""
    found = []
    for source in sources:
        if source == "-" or SCHEME.match(source):
            found.append(source)
        elif files := _matches(source):
            found += files
        else:
            try:
                found.append(resources.locate(source, settings))
            except ConfigError:
                raise ConfigError(
                    f"The seed {redact(source)!r} is neither a file nor a URL. A URL starts with "
                    "http:// or https://."
                ) from None
    return found


def read_seeds(
    sources: Iterable[str],
    on_bad_line: Callable[[str], None],
    on_unnamed: Callable[[int], None] = lambda cells: None,
) -> Iterator[Outlink]:
    """The seeds of what `find_sources` gave, in flat memory. A bad line costs only itself.

    `on_unnamed` learns how many cells of a file's line are left out for want of a name.
    """
    for source in sources:
        if SCHEME.match(source):
            try:
                yield from filter(None, [parse_line(source)])
            except ValueError as error:
                on_bad_line(f"The seed {_skipped(source, error)}")
        else:
            for name, lines in text_files(source):
                yield from _read_file(name, lines, on_bad_line, on_unnamed)


def _read_file(
    name: str,
    lines: Iterator[str],
    on_bad_line: Callable[[str], None],
    on_unnamed: Callable[[int], None],
) -> Iterator[Outlink]:
    sample = list(islice(lines, _SAMPLE_LINES))
    layout = find_layout(sample, name)
    for number, cells in layout.rows(chain(sample, lines), name):
        try:
            if (seed := layout.seed(cells)) is not None:
                if unnamed := layout.unnamed(cells):
                    on_unnamed(unnamed)
                yield seed
        except ValueError as error:
            on_bad_line(f"{name}, line {number}: {_skipped(layout.address(cells), error)}")


def _skipped(line: str, error: ValueError) -> str:
    shown = redact(line.strip().partition("\t")[0][:2000])[:200]
    return f"{shown!r} is skipped: {error}."
