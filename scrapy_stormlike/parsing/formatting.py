"""A bound on the copies that a parser makes of formatting tags that were left open."""

from __future__ import annotations

import re
from collections import defaultdict

_MAX_BYTES = 64 * 1024 * 1024
# What an element costs in a tree, and at most each byte of its attributes.
_ELEMENT_BYTES, _ATTRIBUTE_BYTES = 400, 80

_NAME = rb"(a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])"
_REST = rb"""(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+(?:>|\Z)"""
# One that holds only text is never copied, and those are most.
_START = re.compile(rb"<%b(%b)(?![^<]*+</\1>)" % (_NAME, _REST), re.I)
_TAG = re.compile(
    rb"<(?:!--.*?(?:-->|\Z)|(script|style|textarea)\b.*?(?:</\1|\Z)|(/?)%b(%b))" % (_NAME, _REST),
    re.I | re.S,
)
_ATTRIBUTE = re.compile(rb"""[^\s=/>]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))?""")


def bounded(markup: bytes, tags: int) -> bytes:
    """`markup`, without its formatting if that would be copied too often. Text and links stay."""
    roughly = sum(
        _ELEMENT_BYTES + _ATTRIBUTE_BYTES * len(rest) for _, rest in _START.findall(markup)
    )
    if roughly * tags <= _MAX_BYTES or not _is_costly(markup):
        return markup
    return _START.sub(_closed, markup)


def _is_costly(markup: bytes) -> bool:
    """In doubt, every tag starts a block into which all that is open is copied."""
    left_open: defaultdict[bytes, list[int]] = defaultdict(list)
    each_copy = total = position = 0
    for tag in _TAG.finditer(markup):
        _, closing, name, rest = tag.groups()
        if not name:
            continue
        total += each_copy * markup.count(b"<", position, tag.end())
        position = tag.end()
        sizes = left_open[name.lower()]
        # A link ends the one before it.
        if sizes and (closing or name in b"aA"):
            each_copy -= sizes.pop()
        if not closing:
            sizes.append(_size(rest))
            each_copy += sizes[-1]
    return total + each_copy * markup.count(b"<", position) > _MAX_BYTES


def _size(attributes: bytes) -> int:
    return (
        _ELEMENT_BYTES
        + len(attributes)
        + 2 * _ATTRIBUTE_BYTES * len(_ATTRIBUTE.findall(attributes))
    )


def _closed(tag: re.Match[bytes]) -> bytes:
    return b"%b</%b>" % (tag[0], tag[1])
