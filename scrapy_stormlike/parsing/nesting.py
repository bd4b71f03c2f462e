"""Defusing HTML whose nesting would cost a parser quadratic time or memory."""

from __future__ import annotations

import re
from collections import defaultdict

MAX_DEPTH = 512
MAX_TAGS = 500_000
_MAX_OPEN_FORMATTING = 8
_MAX_ATTRIBUTES = 1000
_LONG = 16_384

_TAG = re.compile(rb"<(/?)([a-zA-Z][^\s/<>]*)")
_LONG_TAG = re.compile(rb"<([a-zA-Z][^\s/<>]*+)[^<>]{%d,}+(?=>|\Z)" % _LONG)
_VALUE = re.compile(rb"""'[^']*+'|"[^"]*+\"""")
_SELF_CLOSED = re.compile(rb"[^<>]*/>")
_NEVER_NESTED = frozenset(
    b"a area base body br caption col colgroup embed head hr html iframe img input link meta p "
    b"param script source style tbody td textarea tfoot th thead title tr track wbr".split()
)
_ENDED_BY_SIBLING = {
    b"li": {b"li"},
    b"option": {b"option"},
    b"dd": {b"dd", b"dt"},
    b"dt": {b"dd", b"dt"},
}
# While these are left open, a parser copies them into every later block.
_FORMATTING = frozenset(b"b big code em font i nobr s small strike strong tt u".split())


def defuse(markup: bytes) -> tuple[bytes, bool]:
    """`markup` with too deep elements emptied into their parents, and whether it was also cut."""
    windows = range(0, len(markup) - _LONG, _LONG)
    if any(markup.find(b">", start, start + _LONG) < 0 for start in windows):
        markup = _LONG_TAG.sub(_shorten, markup)
    tags = markup.count(b"<")
    if tags <= 1500 or (tags <= 10_000 and tags - 2 * markup.count(b"</") <= 500):
        return markup, False
    stack: list[bytes] = []
    unclosed: defaultdict[bytes, int] = defaultdict(int)
    pieces = []
    copied, end = 0, len(markup)
    for count, tag in enumerate(_TAG.finditer(markup)):
        if count == MAX_TAGS:
            end = tag.start()
            break
        name = tag[2].lower()
        # Inside SVG and MathML every element nests.
        if name in _NEVER_NESTED and not (unclosed[b"svg"] or unclosed[b"math"]):
            continue
        if tag[1]:
            if not unclosed[name]:
                continue
            while name not in _FORMATTING and (inner := stack.pop()) != name:
                unclosed[inner] -= 1
            unclosed[name] -= 1
        elif name in _FORMATTING:
            if unclosed[name] < _MAX_OPEN_FORMATTING:
                unclosed[name] += 1
            else:
                pieces += [markup[copied : tag.start()], b"<wbr"]
                copied = tag.end()
        elif name in {b"svg", b"math"} and _SELF_CLOSED.match(markup, tag.end()):
            continue
        elif len(stack) >= MAX_DEPTH:
            pieces += [markup[copied : tag.start()], b"<br"]
            copied = tag.end()
        elif not (name in _ENDED_BY_SIBLING and stack and stack[-1] in _ENDED_BY_SIBLING[name]):
            stack.append(name)
            unclosed[name] += 1
    return b"".join([*pieces, markup[copied:end]]), end < len(markup)


def _shorten(tag: re.Match[bytes]) -> bytes:
    """A huge tag, without what a parser would compare pairwise or copy again and again."""
    name = tag[1].lower()
    if name in _FORMATTING or len(_VALUE.sub(b" ", tag[0]).split()) > _MAX_ATTRIBUTES:
        return b"<" + name
    if name == b"a":
        return _VALUE.sub(lambda value: value[0] if len(value[0]) < _LONG else b'""', tag[0])
    return tag[0]
