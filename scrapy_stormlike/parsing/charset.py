"""Finding out how a page's text is encoded."""

from __future__ import annotations

import codecs
import re

from w3lib.encoding import (
    html_body_declared_encoding,
    http_content_type_encoding,
    read_bom,
    resolve_encoding,
)

_NON_ASCII = re.compile(rb"[\x80-\xff]")
_LATE_META = re.compile(rb"<meta\s[^<>]{0,200}charset[^<>]{0,200}>", re.I)


def charset_of(body: bytes, content_type: str = "", sample_size: int = 0) -> str:
    """The codec: by BOM, else header, else the page's own declaration, else by its bytes."""
    if by_bom := read_bom(body)[0]:
        return by_bom
    if content_type.endswith(("=utf-8", "=UTF-8")):
        declared: str | None = "utf-8"
    else:
        declared = http_content_type_encoding(content_type) or _declared_inside(body)
    if declared == "utf-8":
        # Servers often claim UTF-8 for every file.
        if _is_mostly_utf8(body):
            return declared
        declared = _declared_inside(body)
    if declared and declared != "utf-8":
        return declared
    if b"\x1b$" in body and body.isascii():
        return _guess(body, sample_size)
    return "utf-8" if _is_mostly_utf8(body) else _guess(body, sample_size)


def decode(body: bytes, charset: str) -> str:
    return body.decode(charset, "replace").removeprefix("\ufeff")


def to_utf8(body: bytes, charset: str) -> bytes:
    """Valid UTF-8 without a BOM."""
    if charset == "utf-8" and body.isascii():
        return body
    return decode(body, charset).encode(errors="replace")


def _declared_inside(body: bytes) -> str | None:
    declared = html_body_declared_encoding(body[:4096])
    if not declared and (late := _LATE_META.search(body, 0, 65_536)):
        declared = html_body_declared_encoding(late[0])
    # A declaration that could be read as ASCII is not in UTF-16.
    return "utf-8" if declared and declared.startswith("utf-16") else declared


def _is_mostly_utf8(body: bytes) -> bool:
    if body.isascii():
        return True
    try:
        # Not final, since a size limit may have cut the last character.
        codecs.utf_8_decode(body, "strict", False)
    except UnicodeDecodeError:
        text = body.decode(errors="ignore")
        invalid = len(body) - len(text.encode())
        return len(text) - len(text.encode("ascii", "ignore")) >= invalid
    return True


def _guess(body: bytes, sample_size: int) -> str:
    from resiliparse.parse.encoding import detect_encoding

    if sample_size and len(body) > sample_size:
        # Scripts and styles can fill the start of a page.
        telling = _NON_ASCII.search(body)
        start = max(0, telling.start() - 100) if telling else 0
        body = body[start : start + sample_size]
    guess = detect_encoding(body, max_len=len(body), html5_compatible=False) or ""
    try:
        codec = resolve_encoding(guess) or codecs.lookup(guess).name
    except LookupError:
        return "cp1252"
    return "cp1252" if codec == "utf-8" and not body.isascii() else codec
