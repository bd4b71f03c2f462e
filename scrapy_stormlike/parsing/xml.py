"""A forgiving, streaming reader of XML as sites really write it.

A strict parser stops at the first bare `&`, and a recovering one silently drops characters from
the URLs after it. This one keeps no stack and expands no declared entity, so neither deep nesting
nor an entity bomb costs anything.
"""

from __future__ import annotations

import html
import re
import zlib
from collections.abc import Iterable, Iterator
from html.entities import html5
from typing import NamedTuple

from scrapy_stormlike.core import limits
from scrapy_stormlike.model import Cut

MAX_TAGS = 2_000_000
MAX_TOKEN = 1_000_000
_CHUNK = 256 * 1024
_GZIP = b"\x1f\x8b"
_ZIPPED_STEP = 1024
_MAX_MEMBERS = 100_000

TOKEN_CUT = limits.fixed_cut(limits.SIZE, MAX_TOKEN, "characters in one tag, text or line")
_TAGS_CUT = limits.fixed_cut(limits.TAGS, MAX_TAGS, "tags")
_MEMBERS_CUT = limits.fixed_cut(limits.SIZE, _MAX_MEMBERS, "gzip members")
_DAMAGE_CUT = Cut(limits.DAMAGE, "its gzip data is damaged, or breaks off")

_TOKEN = re.compile(
    r"""([^<]*+) < (?:
          (/?) (?:([A-Za-z_][\w.-]*+):)? ([A-Za-z_][\w.-]*+) ([^<>]*+) (?:>|(?=<))
        | !\[CDATA\[ (.*?) \]\]>
        | !-- .*? -->
        | (?:\?|!(?!--|\[CDATA\[)) [^<>]*+ (?:>|(?=<))
        | (?=[^/A-Za-z_!?]|/[^A-Za-z_])
    )""",
    re.S | re.X,
)
_ATTRIBUTE = re.compile(r"""(?<!\S)([\w:.-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")
# Only with its semicolon, since `?a=1&copy=2` holds no entity.
_ENTITY = re.compile(r"&(#\d{1,7};|#[xX][\da-fA-F]{1,6};|\w{1,32};)")


class LimitReached(Exception):
    """Reading stopped early."""

    def __init__(self, cut: Cut) -> None:
        super().__init__(cut.message)
        self.cut = cut


class Tag(NamedTuple):
    text_before: str
    closing: bool
    prefix: str | None
    name: str
    rest: str

    @property
    def attributes(self) -> dict[str, str]:
        return {name: unescape(a or b) for name, a, b in _ATTRIBUTE.findall(self.rest)}


def unescape(text: str) -> str:
    return _ENTITY.sub(_character, text) if "&" in text else text


def _character(entity: re.Match[str]) -> str:
    return html.unescape(entity[0]) if entity[1][0] == "#" else html5.get(entity[1], entity[0])


def chunks(body: bytes, limit: int, cut: Cut) -> Iterator[bytes]:
    """The first `limit` bytes of `body`, unzipped if need be. Any more are that `cut`."""
    pieces = (body[start : start + _CHUNK] for start in range(0, len(body), _CHUNK))
    for piece in _unzipped(body) if body.startswith(_GZIP) else pieces:
        yield piece[:limit]
        limit -= len(piece)
        if limit < 0:
            raise LimitReached(cut)


def _unzipped(body: bytes) -> Iterator[bytes]:
    """Full pieces, however many members the file has. Raises LimitReached where it is damaged."""
    stream = zlib.decompressobj(31)
    piece = bytearray()
    position = members = 0
    problem = None
    while position < len(body) and not problem:
        # Small steps, since zlib gives nothing of a step in which it finds damage.
        step = body[position : position + _ZIPPED_STEP]
        try:
            piece += stream.decompress(step)
        except zlib.error:
            problem = _DAMAGE_CUT
        position += len(step) - len(stream.unused_data)
        while len(piece) >= _CHUNK:
            yield bytes(piece[:_CHUNK])
            del piece[:_CHUNK]
        if stream.eof:
            if not body.startswith(_GZIP, position):
                break
            stream, members = zlib.decompressobj(31), members + 1
            problem = _MEMBERS_CUT if members == _MAX_MEMBERS else None
    else:
        problem = problem or _DAMAGE_CUT
    if piece:
        yield bytes(piece)
    if problem:
        raise LimitReached(problem)


def tags(texts: Iterable[str]) -> Iterator[Tag]:
    """The tags, with lower-case names, each with the text since the one before."""
    buffer = text = ""
    count = 0
    for more in texts:
        buffer += more
        position = 0
        while token := _TOKEN.match(buffer, position):
            position = token.end()
            before, slash, prefix, name, rest, cdata = token.groups()
            if len(text) < MAX_TOKEN:
                text += unescape(before) + (cdata or "")
            if name:
                yield Tag(text, bool(slash), prefix, name.lower(), rest)
                text = ""
            count += 1
            if count > MAX_TAGS:
                raise LimitReached(_TAGS_CUT)
        buffer = buffer[position:]
        if len(buffer) > MAX_TOKEN:
            raise LimitReached(TOKEN_CUT)
