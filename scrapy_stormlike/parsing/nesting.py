"""Defusing HTML whose nesting would cost a parser quadratic time or memory."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import islice

from scrapy_stormlike.core import limits
from scrapy_stormlike.parsing.formatting import bounded

MAX_DEPTH = 512
MAX_TAGS = 1_000_000
TAGS_CUT = limits.fixed_cut(limits.TAGS, MAX_TAGS, "tags")
_MAX_OPEN_FORMATTING = 8
_MAX_ATTRIBUTES = 1000
_LONG = 16_384

_TAG_START = re.compile(rb"</?[a-zA-Z]")
_ATTRIBUTES = rb"""(?:\s[\w-]++="[^"<]*+")*+>"""
# Text and plain elements that hold only text change nothing, and they are most of a page.
_LEAVES = b"|".join(
    b"<%b%b[^<]*+</%b>" % (name, _ATTRIBUTES, name) for name in b"span a td p li div em".split()
)
_TAG = re.compile(
    rb"(?:[^<]++|%b)*+(?:(<)(?:(/?)([a-zA-Z][^\s/<>]*+)(%b)?|([!?/]))?|\Z)" % (_LEAVES, _ATTRIBUTES)
)
_RAW_TEXT = frozenset(b"iframe noembed noframes script style textarea title xmp".split())
_TOKEN = re.compile(
    rb"""<!--(?:-?>|.*?(?:--!?>|\Z))
    | <(%b)[\s/>].*?(?=</\1|\Z)
    | <(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+"""
    % b"|".join(sorted(_RAW_TEXT)),
    re.I | re.S | re.X,
)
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
_SCOPES = frozenset(b"applet foreignobject marquee object select table template".split())
_BLOCKS = _SCOPES | frozenset(
    b"address article aside blockquote button center dd details dir div dl dt fieldset figcaption "
    b"figure footer form h1 h2 h3 h4 h5 h6 header hgroup li listing main menu nav noscript ol pre "
    b"search section summary ul".split()
)
_GROUPS = {name: [name, b"any block"] for name in _BLOCKS}
_GROUPS |= {name: [name, b"any block", b"any list"] for name in (b"ol", b"ul")}
_GROUPS |= {name: [name, b"any block", b"any list", b"any scope"] for name in _SCOPES}
# An end tag does not reach past an open element of this group. For all others it is any block.
_STOPPED_BY = dict.fromkeys(_BLOCKS - {b"form", b"noscript"}, b"any scope") | {b"li": b"any list"}


def defuse(markup: bytes) -> tuple[bytes, bool]:
    """`markup` with too deep elements emptied into their parents, and whether it was also cut."""
    windows = range(0, len(markup) - _LONG, _LONG)
    if any(markup.find(b">", start, start + _LONG) < 0 for start in windows):
        markup = _LONG_TAG.sub(_shorten, markup)
    tags = markup.count(b"<")
    if tags <= 1500 or (tags <= 10_000 and tags - 2 * markup.count(b"</") <= 500):
        return bounded(markup, tags), False
    excess = (
        next(islice(_TAG_START.finditer(markup), MAX_TAGS, None), None) if tags > MAX_TAGS else None
    )
    flat = _flattened(markup[: excess.start()] if excess else markup)
    return bounded(flat, tags), excess is not None


def _flattened(markup: bytes) -> bytes:
    elements = _OpenElements()
    pieces = []
    copied = token_end = 0
    for tag in _TAG.finditer(markup):
        _, closing, name, plain_rest, remark = tag.groups(b"")
        if not (name or remark):
            continue
        start, name = tag.start(1), name.lower()
        if start >= token_end:
            elements.protected = None
            if not plain_rest or name in _RAW_TEXT:
                token_end = _TOKEN.match(markup, start).end()  # type: ignore[union-attr]
        elif elements.protected is None:
            elements.protect()
        if remark or (name in _NEVER_NESTED and not elements.in_foreign_content()):
            continue
        if closing:
            elements.close(name)
        elif name in {b"svg", b"math"} and _SELF_CLOSED.match(markup, tag.end(3)):
            continue
        elif not elements.open(name):
            pieces += [markup[copied:start], b"<wbr" if name in _FORMATTING else b"<br"]
            copied = tag.end(3)
    return b"".join([*pieces, markup[copied:]])


class _OpenElements:
    """What a parser would hold open. In doubt, an element stays open."""

    def __init__(self) -> None:
        self._stack: list[bytes] = []
        self._depths: defaultdict[bytes, list[int]] = defaultdict(list)
        """Where in the stack the elements of each name, and of each group, are."""
        self._formatting = dict.fromkeys(_FORMATTING, 0)
        self.protected: tuple[int, dict[bytes, int]] | None = None

    def protect(self) -> None:
        """Tags in a comment, script or attribute may be mere text, so they close only their own."""
        self.protected = len(self._stack), self._formatting.copy()

    def in_foreign_content(self) -> bool:
        """Inside SVG and MathML every element nests."""
        return bool(self._depths[b"svg"] or self._depths[b"math"])

    def open(self, name: bytes) -> bool:
        """Whether there is room for it."""
        stack = self._stack
        if name in _FORMATTING:
            has_room = self._formatting[name] < _MAX_OPEN_FORMATTING
            self._formatting[name] += has_room
            return has_room
        if len(stack) >= MAX_DEPTH:
            return False
        if not (name in _ENDED_BY_SIBLING and stack and stack[-1] in _ENDED_BY_SIBLING[name]):
            for key in _GROUPS.get(name) or (name,):
                self._depths[key].append(len(stack))
            stack.append(name)
        return True

    def close(self, name: bytes) -> None:
        floor, formatting = self.protected or (0, {})
        if name in _FORMATTING:
            self._formatting[name] -= self._formatting[name] > formatting.get(name, 0)
        elif depths := self._depths.get(name):
            depth = depths[-1]
            barriers = self._depths[_STOPPED_BY.get(name, b"any block")]
            if depth >= floor and not (barriers and barriers[-1] > depth):
                while len(self._stack) > depth:
                    inner = self._stack.pop()
                    for key in _GROUPS.get(inner) or (inner,):
                        self._depths[key].pop()


def _shorten(tag: re.Match[bytes]) -> bytes:
    """A huge tag, without what a parser would compare pairwise or copy again and again."""
    name = tag[1].lower()
    if name in _FORMATTING or len(_VALUE.sub(b" ", tag[0]).split()) > _MAX_ATTRIBUTES:
        return b"<" + name
    if name == b"a":
        return _VALUE.sub(lambda value: value[0] if len(value[0]) < _LONG else b'""', tag[0])
    return tag[0]
