"""Seed lines: a URL, then any `key=value` pairs, with tabs between."""

from __future__ import annotations

import re
from collections.abc import Iterable

from scrapy_stormlike.model import Metadata, Outlink
from scrapy_stormlike.utils.urls import has_public_suffix, is_normal, normalize

MAX_LINE = 65_536
SCHEME = re.compile(r"\s*[a-z][a-z0-9+.-]*://", re.I)
NEXT_URL = re.compile(r"[,\s]+(?=https?://)", re.I)
PADDING = " \t\r\n\ufeff\u00a0\u200b"

_SPACED_PAIR = re.compile(r" +[\w.-]+=")
_BARE = re.compile(r"(?P<host>[\w-]++(?:\.[\w-]++)*+)\.?(?::(?P<port>\d+))?(?:[/?#]\S*)?")
_IPV4 = re.compile(r"\d+(?:\.\d+){3}")
_PRIVATE_SUFFIXES = (".example", ".internal", ".lan", ".local", ".localhost", ".test")


def parse_line(line: str, *, bare: bool = False) -> Outlink | None:
    """None for a blank line or a comment. Raises ValueError, with the cause, for a bad one.

    With `bare`, a domain stands for its URL.
    """
    check_length(line)
    line = line.strip(PADDING)
    if is_normal(line) and "," not in line:
        return Outlink(line, {})
    if not line.strip(',;"\t ') or line.startswith(("#", '"#')):
        return None
    written, *pairs = map(unquoted, line.split("\t"))
    return to_seed(with_scheme(written) if bare else written, map(split_pair, pairs))


def check_length(line: str) -> None:
    if len(line) > MAX_LINE:
        raise ValueError(f"it is longer than {MAX_LINE:,} characters")


def to_seed(written: str, pairs: Iterable[tuple[str, str]]) -> Outlink:
    if " " in written and (_SPACED_PAIR.search(written) or NEXT_URL.search(written)):
        raise ValueError("use one URL a line, and a tab before each key=value")
    if (url := normalize(written)) is None:
        raise ValueError("it does not start with a valid http:// or https:// URL")
    authority = url.split("/", 3)[2]
    if "@" in authority:
        raise ValueError("put the user and password in STORMLIKE_AUTH instead")
    if "," in authority or ";" in authority:
        raise ValueError("its host has a comma or semicolon in it")
    metadata: Metadata = {}
    for key, value in pairs:
        if key.strip() and value.strip():
            metadata.setdefault(key.strip(), []).append(value.strip())
    return Outlink(url, metadata)


def split_pair(field: str) -> tuple[str, str]:
    key, _, value = field.partition("=")
    return key, value


def count_unnamed(fields: Iterable[str]) -> int:
    """How many of them hold something, and are no `key=value`."""
    return sum(1 for field in fields if unquoted(field) and field.find("=") < 1)


def with_scheme(written: str) -> str:
    """`example.org` as a URL. What is no domain, such as `notes.txt`, stays as it is."""
    if not (match := _BARE.fullmatch(written)):
        return written
    host, port = match["host"].lower(), match["port"]
    is_local = host == "localhost" or _IPV4.fullmatch(host)
    if not (is_local or host.endswith(_PRIVATE_SUFFIXES) or has_public_suffix(host)):
        return written
    # As in browsers, which try TLS only where a certificate is likely.
    is_secure = port == "443" if port else not is_local
    return f"{'https' if is_secure else 'http'}://{written}"


def unquoted(field: str) -> str:
    """Spreadsheets put quotes around cells."""
    field = field.strip(PADDING)
    if len(field) > 1 and field[0] == field[-1] == '"':
        return field[1:-1].replace('""', '"')
    return field
