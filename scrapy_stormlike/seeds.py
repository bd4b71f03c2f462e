"""Seed lines: a URL, then any `key=value` pairs, with tabs between."""

from __future__ import annotations

import codecs
import glob
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from scrapy_stormlike import resources
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Metadata, Outlink
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.urls import is_normal, normalize, redact

MAX_LINE = 65_536

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]*://", re.I)
_NEXT_URL = re.compile(r"[,\s]+(?=https?://)", re.I)
_SPACED_PAIR = re.compile(r" +[\w.-]+=")
_PADDING = " \t\r\n\ufeff\u00a0\u200b"


def parse_line(line: str) -> Outlink | None:
    """None for a blank line or a comment. Raises ValueError, with the cause, for a bad one."""
    if len(line) > MAX_LINE:
        raise ValueError(f"it is longer than {MAX_LINE:,} characters")
    line = line.strip(_PADDING)
    if is_normal(line):
        return Outlink(line, {})
    if not line or line.startswith("#"):
        return None
    written, *pairs = map(_unquoted, line.split("\t"))
    if " " in written and (_SPACED_PAIR.search(written) or _NEXT_URL.search(written)):
        raise ValueError("use one URL a line, and a tab before each key=value")
    if (url := normalize(written)) is None:
        raise ValueError("it does not start with a valid http:// or https:// URL")
    if "@" in url.split("/", 3)[2]:
        raise ValueError("put the user and password in STORMLIKE_AUTH instead")
    metadata: Metadata = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if key.strip() and value.strip():
            metadata.setdefault(key.strip(), []).append(value.strip())
    return Outlink(url, metadata)


def _unquoted(field: str) -> str:
    """Spreadsheets put quotes around cells."""
    field = field.strip(_PADDING)
    if len(field) > 1 and field[0] == field[-1] == '"':
        return field[1:-1].replace('""', '"')
    return field


def split_sources(given: str | Iterable[str]) -> list[str]:
    """The parts of `-a seeds=`. A comma within a URL stays, unless another seed follows it."""
    if not isinstance(given, str):
        return list(map(str, given))
    sources: list[str] = []
    for part in filter(None, _NEXT_URL.split(given.strip())):
        pieces = [part] if resources.exists(part) else part.split(",")
        if _URL.match(part):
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
        if source == "-" or _URL.match(source):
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


def _text_lines(file: IO[bytes]) -> Iterator[str]:
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    is_utf16 = buffered.peek(2)[:2] in {codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE}
    text = io.TextIOWrapper(buffered, "utf-16" if is_utf16 else "utf-8", "surrogateescape")
    while line := text.readline(MAX_LINE + 1):
        rest = line
        while rest and not rest.endswith("\n"):
            rest = text.readline(MAX_LINE)
        yield line if line.isascii() else resources.decode(line.encode(errors="surrogateescape"))


def _lines(source: str) -> Iterator[str]:
    try:
        if source == "-":
            yield from _text_lines(sys.stdin.buffer)
        elif Path(source).exists():
            opener: Callable[..., IO[bytes]] = gzip.open if source.endswith(".gz") else open  # type: ignore[assignment]
            with opener(source, "rb") as file:
                yield from _text_lines(file)
        else:
            yield from resources.read_text(source).split("\n")
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise ConfigError(f"The seed file {source} cannot be read: {error}") from None


def read_seeds(sources: Iterable[str], on_bad_line: Callable[[str], None]) -> Iterator[Outlink]:
    """The seeds of what `find_sources` gave, in flat memory. A bad line costs only itself."""
    for source in sources:
        is_url = bool(_URL.match(source))
        for number, line in enumerate([source] if is_url else _lines(source), 1):
            try:
                if (seed := parse_line(line)) is not None:
                    yield seed
            except ValueError as error:
                where = "The seed" if is_url else f"{source}, line {number}:"
                shown = redact(line.strip().partition("\t")[0][:2000])[:200]
                on_bad_line(f"{where} {shown!r} is skipped: {error}.")
