"""Leaving out the passages that a page holds more than once."""

from __future__ import annotations

import re
from collections import defaultdict

from scrapy_stormlike.parsing.boxes import Box

# In these, the same words may well be said of several things.
_MAY_REPEAT = frozenset({"dl", "ol", "p", "pre", "table"})
_SHORTEST_COPY = 80
_MOST_COMPARED = 8
_NEARBY = 20
_QUOTE_END = 30
_MOST_QUOTES = 200
_SHORTEST_ECHO = 60
_NO_ECHOES = _MAY_REPEAT - {"p"} | {"ul"}
_CODE = re.compile(r"code|highlight|syntax", re.I)


def drop_copies(root: Box) -> None:
    """A part may come again for another size of screen, or in a carousel."""
    by_size: defaultdict[int, list[Box]] = defaultdict(list)
    pending = root.children[::-1]
    while pending:
        box = pending.pop()
        if box.is_out or box.text < _SHORTEST_COPY or box.tag in _MAY_REPEAT:
            continue
        if box.block is box and box.parent and box.parent.text > box.text:
            earlier = by_size[box.text]
            if any(_is_copy(box, other) for other in earlier[-_MOST_COMPARED:]):
                box.set_out()
                continue
            earlier.append(box)
        pending += box.children[::-1]


def _is_copy(box: Box, earlier: Box) -> bool:
    """A note that is given again in another chapter is none."""
    around = set(earlier.lineage())
    both = next(outer for outer in box.lineage() if outer in around)
    return both.text <= _NEARBY * box.text and _letters(box) == _letters(earlier)


def drop_quotes(root: Box) -> None:
    """Those of posts that the page shows anyway. Their end tells, as a name may lead them."""
    quotes = [box for box in root.walk() if box.tag == "blockquote"][-_MOST_QUOTES:]
    thread = _letters(root) if quotes else ""
    for box in quotes:
        quote = _letters(box)
        if len(quote) > _QUOTE_END and thread.find(quote[-_QUOTE_END:]) < thread.find(quote):
            box.set_out()


def drop_echoes(root: Box) -> None:
    """A thread repeats its writers' signatures, and quotes paragraphs without saying so."""
    first: dict[str, Box] = {}
    pending = root.children[::-1]
    while pending:
        box = pending.pop()
        if box.is_out or box.text < _SHORTEST_ECHO or box.tag in _NO_ECHOES:
            continue
        if _CODE.search(box.attributes.get("class") or ""):
            continue
        if box.own and box.tag in {"div", "p"} and box.node.css_first("a, code, pre") is None:
            box.set_out(first.setdefault(_letters(box), box).parent is not box.parent)
        if not box.is_out:
            pending += box.children[::-1]


def _letters(box: Box) -> str:
    return box.node.text(strip=True)
