"""The parts of a listing page that its markup would make pass for furniture."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

from scrapy_stormlike.parsing.boxes import Box
from scrapy_stormlike.parsing.furniture import is_beside_content
from scrapy_stormlike.parsing.text import collapse

_FEWEST_ENTRIES = 3
_SHORTEST_LIST = 150
_SHORTEST_DESCRIPTION = 300
_LONGEST_SUBJECT = 200


def has_entries(box: Box) -> bool:
    """It is named after a control, as `search-results` is, but it has what that finds."""
    entries = {node.attributes["href"] for node in box.node.css("a[href]")}
    if len(entries) < _FEWEST_ENTRIES or box.text < _SHORTEST_LIST:
        return False
    names = f"{box.attributes.get('class')} {box.attributes.get('id')}".lower()
    return "result" in names or 2 * len(box.node.css("img")) >= len(entries)


def descriptions(root: Box, mains: list[Box], title: Box | None) -> list[Box]:
    """A listing's own text may stand beside the `<main>` that has its entries, and names them."""
    if title is None or len(mains) != 1 or mains[0] not in root.lineage():
        return []
    if 2 * root.prose > root.text:
        return []
    subject = collapse(title.node.text()).casefold()[:_LONGEST_SUBJECT]
    least = max(_SHORTEST_DESCRIPTION, root.prose)
    return [
        box
        for outer in mains[0].lineage()
        for box in (outer.parent.children if outer.parent else ())
        if box is not outer and _describes(box.node, subject, least)
    ]


def _describes(node: LexborNode, subject: str, least: int) -> bool:
    if node.tag not in {"div", "section"} or node.css_first("[class*=description]") is None:
        return False
    paragraphs = node.css("p")
    text = collapse(" ".join(each.text() for each in paragraphs)).casefold()
    if len(text) < max(least, len(node.text(strip=True)) / 2):
        return False
    is_named = re.search(rf"(?<!\w){re.escape(subject)}(?!\w)", text)
    return bool(is_named) and not any(map(is_beside_content, paragraphs))
