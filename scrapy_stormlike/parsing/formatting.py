"""A bound on the copies that a parser makes of formatting tags that were left open."""

from __future__ import annotations

import re
from collections import defaultdict

_MAX_BYTES = 64 * 1024 * 1024
# What an element costs in a tree, and at most each byte of its attributes.
_ELEMENT_BYTES, _ATTRIBUTE_BYTES = 400, 80

_NAMES = b"a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u"
_FORMATTING = frozenset(_NAMES.split(b"|"))
# An end tag inside one of these does not reach what was opened outside it.
_SCOPES = frozenset(b"applet marquee math object select svg table template".split())
_REST = rb"""(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+(?:>|\Z)"""
_INLINE = rb"""<(?!\1[\s>])/?(?:span|code|em|strong|img|b|i)(?:\s[\w-]++="[^"<]*+")*+\s?/?>"""
_PLAIN = rb"""(?:[ ][a-z-]++="[^"]*+")*+>"""
_SPAN, _CODE = (b"/%b>|%b%b" % (name, name, _PLAIN) for name in (b"span", b"code"))
# A short cut for the commonest forms, since every page is scanned.
_QUICKLY = b"span|" + b"|".join(
    b"%b%b[^<]*+(?:<(?:%b)[^<]*+)*+</%b>" % (name, _PLAIN, inside, name)
    for name, inside in [
        (b"a", _SPAN + b"|" + _CODE),
        *((name, _SPAN) for name in (b"b", b"code", b"em", b"strong")),
    ]
)
# One that is closed within its line is never copied, and those are most.
_START = re.compile(
    rb"""<(?=[abcefinstuABCEFINSTU]) (?!%b)
    (?i: (%b)(?=[\s/>]) (%b) (?![^<]*+(?:%b[^<]*+){0,20}?</\1>) )"""
    % (_QUICKLY, _NAMES, _REST, _INLINE),
    re.X,
)
_TAG = re.compile(
    rb"""<(?: !--.*?(?:-->|\Z)
    | (iframe|noembed|noframes|script|style|textarea|title|xmp)[\s/>].*?(?:</\1|\Z)
    | (/?)([a-z][^\s/>]*+)(%b) | [!?/][^>]*+ )"""
    % _REST,
    re.I | re.S | re.X,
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
    left_open: defaultdict[tuple[bytes, int], list[int]] = defaultdict(list)
    scopes: list[tuple[bytes, int]] = [(b"", -1)]
    each_copy = total = 0
    for tag in _TAG.finditer(markup):
        _, closing, name, rest = tag.groups(b"")
        name = name.lower()
        if (total := total + each_copy) > _MAX_BYTES:
            return True
        if name in _FORMATTING:
            sizes = left_open[name, scopes[-1][1]]
            # A link ends the one before it.
            if sizes and (closing or name == b"a"):
                each_copy -= sizes.pop()
            if not closing:
                sizes.append(_size(rest))
                each_copy += sizes[-1]
        elif name in _SCOPES and not closing:
            scopes.append((name, tag.start()))
        elif name and name == scopes[-1][0]:
            scopes.pop()
    return False


def _size(attributes: bytes) -> int:
    return (
        _ELEMENT_BYTES
        + len(attributes)
        + 2 * _ATTRIBUTE_BYTES * len(_ATTRIBUTE.findall(attributes))
    )


def _closed(tag: re.Match[bytes]) -> bytes:
    return b"%b</%b>" % (tag[0], tag[1])
