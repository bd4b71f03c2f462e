"""Telling a page's main content from what its site puts around it.

What the markup names as a frame or as comments goes first, whatever its size, so that it has no
say in what follows. Amounts of text decide only where the markup leaves a doubt.
"""

from __future__ import annotations

import re
from itertools import dropwhile, takewhile

from selectolax.lexbor import LexborHTMLParser, LexborNode

from scrapy_stormlike.parsing.boxes import HEADINGS, Box, boxes_of
from scrapy_stormlike.parsing.furniture import Part, parts_of
from scrapy_stormlike.parsing.listings import descriptions, has_entries
from scrapy_stormlike.parsing.page import Page
from scrapy_stormlike.parsing.repeats import drop_copies, drop_echoes, drop_quotes
from scrapy_stormlike.parsing.text import collapse

_CONTROLS = "select, textarea, input, svg, button, .sr-only, .visually-hidden, .screen-reader-text"
_LINK_WITHIN_PAGE = re.compile(r"[#¶§]$|(?:skip|jump) to ", re.I)
_COMMENT_COUNT = re.compile(
    r"(?:\d+|no|one|leave a) (?:(?:comments?|repl(?:y|ies))(?: to .*| on .*|\W*)|responses? to .*)"
    r"|comments \(?\d+\)?",
    re.I,
)
_FORUM = re.compile(
    r"[/.](?:forums?|discuss|discussions?|threads?|viewtopic|showthread)(?:[/.?]|$)"
    r"|/topic/\d|[?&](?:thread=\d|topic=\d+\.\d)"
)
_COUNTER = re.compile(r"\b(?:ago|comments?|likes?|reads?|views?)\b", re.I)
_PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?(?:[$€£]|USD|EUR)")
_BUTTON = re.compile(r"btn|button", re.I)
_LONGEST_BUTTON = 25
_LISTS = frozenset({"dl", "ol", "pre", "table", "ul"})
_MATTER = HEADINGS - {"h1"} | _LISTS | {"blockquote", "p"}
_FRAMING = frozenset({Part.ASIDE, Part.COMMENTS, Part.FRAME})
_TRACE = 0.1
_LITTLE = 0.25
_MOST = 0.5
_NEARLY_ALL = 0.85
_FEWEST_ENTRIES = 3
_SHORTEST_OPENING = 150
_SHORT_ARTICLE = 300
_LONG_ARTICLE = 1500


def keep_main(tree: LexborHTMLParser, page: Page) -> bool:
    """Take out all but the main content. False if nothing is left."""
    if tree.body is None:
        return False
    _remove_controls(tree.body)
    boxes = boxes_of(tree.body)
    has_text = _choose(boxes, page)
    for box in boxes:
        if box.is_out:
            box.node.insert_before(" ")  # The words on either side of it stay apart.
            box.node.remove(recursive=False)
        # Cycles would keep the tree alive until the garbage collector's next full run.
        del box.children, box.block
    return has_text


def _remove_controls(body: LexborNode) -> None:
    for node in body.css(_CONTROLS):
        # A button that unfolds an answer holds the question.
        if node.tag == "button" and (
            len(node.text(strip=True)) > _LONGEST_BUTTON
            or (node.parent is not None and node.parent.tag in HEADINGS)
        ):
            continue
        if node.tag not in {"body", "h1"}:
            node.remove(recursive=False)
    for node in body.css("a[href^='#'], a[href$='#comments'], a[href$='#respond'], h2, h3"):
        text = node.text().strip()
        if _COMMENT_COUNT.fullmatch(text) or (node.tag == "a" and _LINK_WITHIN_PAGE.match(text)):
            if node.tag != "a" and "comment" in text.lower():
                _name_comments(node)
            node.remove(recursive=False)


def _name_comments(heading: LexborNode) -> None:
    """A part that begins by counting comments holds them, whatever its markup calls it."""
    if (part := heading.parent) is not None and part.tag in {"div", "section"}:
        first = next(part.iter(include_text=True, skip_empty=True), heading)
        if first.mem_id == heading.mem_id:
            part.attrs["class"] = "comments"


def _choose(boxes: list[Box], page: Page) -> bool:
    """Mark the boxes that are out. Returns whether any text is left."""
    body = boxes[0]
    mains = [box for box in boxes if box.tag == "main" or box.attributes.get("role") == "main"]
    parts = parts_of(boxes, mains)
    is_thread = b"DiscussionForumPosting" in (page._markup or b"")
    is_forum = is_thread or _FORUM.search(page.url)
    # A forum's replies are its content.
    parts = {box: part for box, part in parts.items() if not is_forum or part is not Part.COMMENTS}
    title = _title(boxes, parts, mains, page.title)
    around_title = set(title.lineage()) if title else set()
    _drop_frames(body, parts, around_title)

    root = max(mains, key=lambda box: box.worth, default=body)
    if root.worth <= _TRACE * body.worth and not (root in around_title and root.prose):
        root = body
    _restore_frames(root, parts)
    _drop_extras(root, parts, around_title)
    for box, part in parts.items():
        least = 1 - _LITTLE
        if box in around_title:
            least = _LITTLE if box.tag == "article" and box.prose else _MOST
        if part is Part.CONTENT and box.worth > least * root.worth and _stands_alone(box, root):
            root = box
    root = _with_opening(root, _narrow(root, around_title), around_title)
    _drop_teasers(root, around_title)
    if root in around_title and title:
        _drop_lead_in(root, title)
    if is_forum:
        drop_quotes(root)
    drop_copies(root)
    if is_thread:
        drop_echoes(root)
    _drop_buttons(root)
    has_text = root.text > 0
    page._particulars = _particulars(body, root, parts, title)
    _keep_only([root, *descriptions(root, mains, title)], title)
    return has_text


def _particulars(body: Box, root: Box, parts: dict[Box, Part], title: Box | None) -> str:
    """What is left out, but is more likely the page's own than its site's."""
    own = "main aside, article aside" + ("" if title else ", header :is(h1, h2, h3)")
    nodes = [node for node in body.node.css(own) if node.css_first("a") is None]
    nodes += [
        box.node
        for box, part in parts.items()
        if part is Part.LABEL and box.is_out and not box.links and root in box.lineage()
        if "meta" in (box.attributes.get("class") or "") and not _COUNTER.search(box.node.text())
    ]
    if root.text <= _SHORT_ARTICLE:
        nodes += [box.node for box, part in parts.items() if part is Part.COMMENTS]
        nodes += body.node.css("#comments, .comments")  # Those beside `<main>` have no part.
    return " ".join(dict.fromkeys(collapse(node.text(separator=" ")) for node in nodes))


def _title(boxes: list[Box], parts: dict[Box, Part], mains: list[Box], name: str) -> Box | None:
    """The page's own heading. The site's name is often one too, but in a header or a link."""
    ranked: list[tuple[tuple[int, ...], Box]] = []
    for box in [box for box in boxes if box.tag == "h1" and box.text][:20]:
        around = set(box.lineage())
        within = set(map(parts.get, around))
        if Part.HEADER not in within or name.startswith(collapse(box.node.text())):
            faults = bool(within & _FRAMING), around.isdisjoint(mains), Part.HEADER in within
            ranked.append(((*faults, box.links == box.text, len(ranked)), box))
    return min(ranked)[1] if ranked else None


def _drop_frames(body: Box, parts: dict[Box, Part], around_title: set[Box]) -> None:
    """But not those that prove to hold the content."""
    wrappers = {box for box in around_title if box.prose > _MOST * body.prose}
    for box, part in parts.items():
        if part in {Part.COMMENTS, Part.FRAME} and box not in wrappers:
            box.set_out()
    for box, part in parts.items():
        is_content = part is Part.CONTENT and box.prose > _MOST * body.prose
        if is_content or (box in around_title and box.prose > _LITTLE * body.prose):
            wrappers.update(box.lineage())
    asides = [box for box, part in parts.items() if part is Part.ASIDE and box not in wrappers]
    for box in asides:
        box.set_out()
    if not body.prose and not any(box.tag in _MATTER - HEADINGS for box in body.walk()):
        for box in asides:
            box.set_out(not box.prose)


def _has_body(root: Box) -> bool:
    return any(box.own and box.tag not in HEADINGS for box in root.walk())


def _has_price(box: Box) -> bool:
    """It is short, but it is what changes, and what tells products apart."""
    return box.links < _MOST * box.text < _SHORT_ARTICLE and bool(_PRICE.search(box.node.text()))


def _leads(form: Box, root: Box) -> bool:
    """Whether it has the first heading, as one does that names what it sells."""
    heading = root.node.css_first("h2, h3")
    own = form.node.css_first("h2, h3")
    is_first = heading is not None and own is not None and heading.mem_id == own.mem_id
    return is_first and root.parent is not None


def _restore_frames(root: Box, parts: dict[Box, Part]) -> None:
    """Where only headings are left, the content has been taken for a frame."""
    if _has_body(root):
        return
    for child in [child for box in root.walk() for child in box.children]:
        if parts.get(child) in {Part.ASIDE, Part.FRAME} and (root.parent or child.tag == "div"):
            child.set_out(False)


def _drop_extras(root: Box, parts: dict[Box, Part], around_title: set[Box]) -> None:
    dropped = []
    before, prose_before, text_before = root.worth, root.prose, root.text
    for box, part in parts.items():
        if box in around_title:
            is_bar = box.links > _LITTLE * box.text and box.prose <= _MOST * prose_before
            is_extra = part is Part.HEADER and is_bar
        elif part is Part.MENU:
            is_extra = box.links > _MOST * box.text
        elif part is Part.LABEL:
            fills_main = root.parent is not None and box.text > _MOST * text_before
            is_extra = not (box.prose or (fills_main and has_entries(box)))
        elif box.tag == "form":
            is_extra = not (_has_price(box) or (not around_title and _leads(box, root)))
        else:
            is_extra = part in {Part.EXTRA, Part.HEADER}
        if is_extra and box.lies_in(root):
            box.set_out()
            dropped.append(box)
    left, prose = root.worth, root.prose
    if left < _LITTLE * before or prose < _TRACE * prose_before:
        # The names have misled, unless a text is left, and they were those of menus.
        has_body = _has_body(root)
        for box in dropped:
            is_menu = parts[box] in {Part.MENU, Part.HEADER} and has_body
            box.set_out(is_menu or box.worth <= _MOST * left)


def _stands_alone(box: Box, root: Box) -> bool:
    """One of many articles or posts does not, however long it is."""
    if not box.lies_in(root):
        return False
    return not any(
        other is not outer and other.text and not other.is_out and _goes_with(outer, other)
        for outer in box.lineage()
        if outer.parent and outer.text < root.text
        for other in outer.parent.children
    )


def _narrow(root: Box, around_title: set[Box]) -> Box:
    """The innermost box that has nearly all of the content."""
    while children := [box for box in root.children if box.text and not box.is_out]:
        best = max(children, key=lambda box: (box.prose, box.text))
        # Links beside an article are a menu, while those beside an introduction are a listing.
        least = _SHORT_ARTICLE if best.text > _MOST * root.text else _LONG_ARTICLE
        is_article = best in around_title and best.prose >= max(least, _NEARLY_ALL * root.prose)
        # No listing comes before the page's heading.
        ahead = children[: children.index(best)] if best in around_title else []
        worth = root.worth - sum(box.worth for box in ahead if not box.prose)
        if not (is_article or best.worth >= _NEARLY_ALL * worth):
            break
        if best.tag in _MATTER - {"table"} or root.own:
            break
        if any(_goes_with(best, box) for box in children if box is not best):
            break
        root = best
    return root


def _with_opening(root: Box, bulk: Box, around_title: set[Box]) -> Box:
    """Keep what is said between the heading and the bulk, as a question is ahead of its answers."""
    if not around_title:
        return bulk
    top, opening = bulk, set[Box]()
    for box in takewhile(lambda box: box is not root and box not in around_title, bulk.lineage()):
        ahead = [other for other in _elder_siblings(box) if not other.is_out]
        if box.parent in around_title:
            ahead = list(dropwhile(lambda other: other not in around_title, ahead))
        if box.parent and any(other.prose >= _SHORTEST_OPENING for other in ahead):
            top, opening = box.parent, opening | {*ahead}
    for box in takewhile(lambda box: box is not top, bulk.lineage()):
        for other in box.parent.children if box.parent else ():
            other.set_out(other is not box and other not in opening)
    return top


def _is_alike(one: Box, other: Box) -> bool:
    kind = one.tag, one.attributes.get("class")
    return kind != ("div", None) and kind == (other.tag, other.attributes.get("class"))


def _goes_with(best: Box, other: Box) -> bool:
    """Whether `other` is more of the same content, as a paragraph or a further section is."""
    if other.prose and _is_alike(best, other):
        return True
    if other.tag in _MATTER and other.links < _MOST * other.text:
        return True
    return _has_price(other) or any(box.tag in {"pre", "th"} for box in other.walk())


def _drop_teasers(root: Box, around_title: set[Box]) -> None:
    """Boxes of links to other pages, unless the page is a listing or they are a list in it."""
    if root.links >= _LITTLE * root.text:
        return
    pending, has_begun = root.children[::-1], False
    while pending:
        box = pending.pop()
        has_begun |= bool(box.prose and (box.own or not box.links or box.tag in _LISTS))
        if box.is_out or not box.links or box.tag in _LISTS:
            continue
        if box.tag not in {"article", "div", "section"} or box.links <= _NEARLY_ALL * box.text:
            pending += box.children[::-1]
        elif has_begun or len(box.children) < _FEWEST_ENTRIES:
            box.set_out(box not in around_title and not any(b.tag in _LISTS for b in box.walk()))


def _drop_buttons(root: Box) -> None:
    """Links that are styled as buttons, and stand in no sentence."""
    if root.links >= _MOST * root.text:
        return
    for box in [box for box in root.walk() if box.tag == "a" and not box.block.run]:
        if box.text <= _LONGEST_BUTTON and _BUTTON.search(box.attributes.get("class") or ""):
            box.set_out(not _PRICE.search(box.node.text()))


def _drop_lead_in(root: Box, title: Box) -> None:
    """Labels and links above the page's heading."""
    ahead = [
        box
        for outer in takewhile(lambda outer: outer is not root, title.lineage())
        for box in _elder_siblings(outer)
        if not box.is_out and box.prose <= _MOST * box.text and box.tag not in HEADINGS
    ]
    if sum(box.text for box in ahead) < _LITTLE * root.text:
        for box in ahead:
            box.set_out(not _has_price(box))


def _elder_siblings(box: Box) -> list[Box]:
    return box.parent.children[: box.parent.children.index(box)] if box.parent else []


def _keep_only(content: list[Box], title: Box | None) -> None:
    """With the page's heading, which tells apart pages that share their text."""
    root, whole = content[0], set(content)
    around = set(root.lineage())
    if (
        title
        and whole.isdisjoint(title.lineage())
        and not any(box.is_out for box in title.lineage())
    ):
        header = title.parent
        has_lead = header and header.tag == "header" and header.prose and header not in around
        whole.add(header if header and has_lead else title)
    kept = {outer for box in whole for outer in box.lineage()}
    for box in kept - whole:
        for child in box.children:
            child.is_out = child not in kept
        for node in list(box.node.iter(include_text=True)) if box.own else ():
            if node.is_text_node:
                node.remove(recursive=False)
