"""What an element's tag, role and names say of its part in a page."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

from selectolax.lexbor import LexborNode

from scrapy_stormlike.parsing.boxes import Box


class Part(Enum):
    CONTENT = auto()
    FRAME = auto()
    """What a site puts around its pages."""
    ASIDE = auto()
    """A frame, unless the name is that of a layout which has one, such as `sidebar-left`."""
    HEADER = auto()
    """The site's, or an article's own."""
    COMMENTS = auto()
    MENU = auto()
    """If it is made of links. A restaurant's is not."""
    LABEL = auto()
    """If it has no sentences."""
    EXTRA = auto()
    """Most likely not the content."""


_TAGS = dict.fromkeys(["aside", "dialog", "footer", "nav", "search"], Part.FRAME) | {
    "article": Part.CONTENT,
    "form": Part.EXTRA,
    "header": Part.HEADER,
}
_ROLE_NAMES = (
    "alertdialog banner complementary contentinfo dialog menu menubar navigation search toolbar "
    "tooltip"
)
_ROLES = frozenset(_ROLE_NAMES.split())
_WORDS = {
    Part.COMMENTS: "comment commentlist comments respond",
    Part.ASIDE: "breadcrumb breadcrumbs consent cookie cookies footer gdpr newsletter popular "
    "recommendations recommended related sidebar trending",
    Part.EXTRA: "ad ads advert advertisement bio copyright cta linenos linenumbers masthead modal "
    "popup promo reviews share sharing signup sponsored subscribe testimonial testimonials "
    "toolbar topbar",
    Part.MENU: "dropdown latest megamenu menu nav navbar navigation pager pagination recent "
    "sidenav skip social submenu subnav tabs tags toc topnav",
    Part.LABEL: "actions attribution author avatar banner byline facets feedback filter filters "
    "login meta postprofile profile reactions search sticky user userinfo",
}
_PARTS = {word: part for part, words in _WORDS.items() for word in words.split()}
_ORDER = list(_WORDS)
_CONTENT_NAMES = (
    "article-body article-content content entry-content main main-content post-body post-content"
)
_NAMES = dict.fromkeys(_CONTENT_NAMES.split(), Part.CONTENT)
_NAMES |= dict.fromkeys(["header", "site-header"], Part.HEADER)
_NAMES |= dict.fromkeys(["signature", "widget", "widget-area"], Part.EXTRA)
_OF_LAYOUT = frozenset(
    {"article", "body", "container", "content", "layout", "main", "node", "page"}
)
_ITS_HOLDER = re.compile(r"[-_]+(?:body|container|content|wrap|wrapper)$")
_OF_ARTICLE = frozenset({"article", "entry", "post"})
_NOTE_WORDS = (
    "admonition callout caution footnote footnotes important note quote sidenote tip topic warning"
)
_OF_NOTES = frozenset(_NOTE_WORDS.split())
_OF_PRODUCT = frozenset({"product", "meta"})
_OF_OTHERS = _OF_PRODUCT | {"header", "signature", "widget"}
_KNOWN = _OF_LAYOUT | _OF_ARTICLE | _OF_NOTES | _OF_OTHERS | {*_PARTS}
_WORD = re.compile(r"[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])")
# These tell an element's state or subject, or are a style, and do not say what it is.
_NO_NAME = re.compile(
    r"(?:category|hide|is|not|show|tag)[-_A-Z]|(?:.*[-_])?(?:has|no|with|without)[-_A-Z]|.*[:\[/]"
)
_NAMED_BY_ID = frozenset({"div", "form", "header", "ol", "section", "table", "td", "ul"})
_BESIDE = frozenset({Part.ASIDE, Part.COMMENTS, Part.EXTRA, Part.FRAME})
_LONGEST_NAMES = 500


def parts_of(boxes: list[Box], mains: list[Box]) -> dict[Box, Part]:
    """Names mean nothing around the main element, within a line, or in a table of data."""
    exempt = {box for main in [boxes[0], *mains] for box in main.lineage()}
    rows = [box.parent for box in boxes if box.tag == "th" and box.parent]
    tables = {row.parent.parent for row in rows if row.parent and row.parent.parent}
    in_table: set[Box] = set()
    in_article = set(mains)
    parts = {}
    for box in boxes:
        if box.parent in in_article or box.tag == "article":
            in_article.add(box)
        if box.parent in in_table or box.parent in tables:
            in_table.add(box)
        elif box.text and box not in exempt and (part := _part_of(box)):
            in_line = box.block.run > box.text and part is not Part.COMMENTS
            is_inline = box.block is not box and (in_line or box.block.tag == "td")
            if not (is_inline or (part is Part.HEADER and box in in_article)):
                parts[box] = part
    return parts


def is_beside_content(node: LexborNode) -> bool:
    """Whether it lies in a sidebar, a comment, a teaser or the like."""
    in_footer = False
    outer: LexborNode | None = node
    while outer is not None and outer.tag not in {"body", "main"}:
        attributes = outer.attributes
        names = f"{attributes.get('class') or ''} {attributes.get('id') or ''}"[:_LONGEST_NAMES]
        if outer.tag == "article" and _named("article", names) is not Part.COMMENTS:
            in_footer = False  # That was the article's own.
        elif outer.tag == "footer" or "footer" in names:
            in_footer = True
        elif outer.tag in {"aside", "nav"} or attributes.get("role") in _ROLES:
            return True
        elif _named(outer.tag or "", names) in _BESIDE and outer.css_first("main, h1") is None:
            return True  # With those it would be the layout around the article.
        outer = outer.parent
    return in_footer and (outer is None or outer.tag == "body")


def _part_of(box: Box) -> Part | None:
    attributes = box.attributes
    if box.tag == "figcaption" and box.parent and box.parent.node.css_first("img"):
        return Part.EXTRA  # It goes with its picture.
    if not attributes:
        return _TAGS.get(box.tag or "")
    if attributes.get("role") in _ROLES:
        return Part.FRAME
    if attributes.get("itemprop") == "articleBody":
        return Part.CONTENT
    names = attributes.get("class") or ""
    if "id" in attributes and box.tag in _NAMED_BY_ID and not _is_chapter(box):
        names = f"{names} {attributes['id']}"
    part = _named(box.tag or "", names[:_LONGEST_NAMES])
    return part or (Part.EXTRA if attributes.get("aria-hidden") == "true" else None)


def _is_chapter(box: Box) -> bool:
    """The id of a chapter is made from its heading, which may well be "Comments"."""

    def is_section(other: Box) -> bool:
        kind = other.attributes.get("class") or other.tag
        return kind == "section" and "id" in other.attributes

    if box.parent is None or not is_section(box):
        return False
    first = box.parent.children[:5]
    return is_section(box.parent) or sum(map(is_section, first)) > 2


@lru_cache(16_384)
def _telling_words(name: str) -> frozenset[str]:
    words = frozenset(map(str.lower, _WORD.findall(name))) & _KNOWN
    return words if words and not _NO_NAME.match(name) else frozenset()


@lru_cache(8192)
def _named(tag: str, names: str) -> Part | None:
    kept = list(filter(_telling_words, names.split()))
    if not kept:
        return _TAGS.get(tag)
    words = frozenset[str]().union(*map(_telling_words, kept))
    if _TAGS.get(tag) is Part.FRAME:
        return None if tag == "aside" and words & _OF_NOTES else Part.FRAME
    part = min((_PARTS[word] for word in words & _PARTS.keys()), key=_ORDER.index, default=None)
    if part is Part.ASIDE:
        if any(_PARTS.get(_ITS_HOLDER.sub("", name)) is part for name in kept):
            return Part.FRAME
        return Part.EXTRA if words & _OF_LAYOUT else part
    if part is None and tag == "header" and words & _OF_ARTICLE:
        return None
    if part is Part.LABEL and (words & {"body", "content"} or words >= _OF_PRODUCT):
        return None
    return part or next((_NAMES[name] for name in kept if name in _NAMES), _TAGS.get(tag))
