"""Making a tree hold the words that a browser shows, and no others."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import lru_cache
from itertools import chain

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from scrapy_stormlike.parsing.text import BLOCKS

# Like a template, this element shields the markup around it, but its content is in the tree.
SHADOW_ROOT = "applet"
_TEMPLATE = re.compile(rb"<(/?)template(?=[\s/>])([^<>]*+)>", re.I)
_IS_SHADOW = re.compile(rb"""\sshadowrootmode\s*=\s*["']?(?:open|closed)\b""", re.I)

_UNSHOWN = "audio canvas datalist desc iframe metadata noembed noframes rp script style title video"
_MOST_NAMES = 60
_WITHOUT_TEXT = {"checkbox", "color", "file", "hidden", "image", "password", "radio", "range"}
_DISPLAY = re.compile(r"(?<![\w-])display\s*:\s*([\w-]+)", re.I)
_VISIBILITY = re.compile(r"(?<![\w-])visibility\s*:\s*(\w+)", re.I)
_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table")
_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_CSS_PART = re.compile(r"([^{}]*+)([{}]|\Z)")
_CSS_NAME = re.compile(r"[.#][a-zA-Z_](?:[\w-]|\\\W)*", re.A)
_MAX_SHEET = 200_000


def parse(markup: bytes) -> tuple[LexborHTMLParser, Elements]:
    """The tree, with the content of its declarative shadow roots."""
    elements = Elements(tree := _tree(markup))
    if any("shadowrootmode" in node.attributes for node in elements("template")):
        elements = Elements(tree := _tree(_with_shadow_roots(markup)))
    return tree, elements


def _tree(markup: bytes) -> LexborHTMLParser:
    return LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)


def _with_shadow_roots(markup: bytes) -> bytes:
    names: list[bytes] = []

    def rename(tag: re.Match[bytes]) -> bytes:
        if tag[1]:
            return b"</%b>" % names.pop() if names else tag[0]
        names.append(SHADOW_ROOT.encode() if _IS_SHADOW.search(tag[2]) else b"template")
        return b"<%b%b>" % (names[-1], tag[2])

    return _TEMPLATE.sub(rename, markup)


def ancestor(node: LexborNode, *tags: str) -> LexborNode | None:
    parent = node.parent
    while parent is not None and parent.tag not in tags:
        parent = parent.parent
    return parent


class Elements:
    """The elements of a tree by their names, found in one walk."""

    def __init__(self, tree: LexborHTMLParser) -> None:
        by_id: defaultdict[int, list[LexborNode]] = defaultdict(list)
        for node in tree.root.traverse() if tree.root else ():
            by_id[node.tag_id].append(node)
        self._found = {nodes[0].tag: nodes for nodes in by_id.values()}

    def inline(self) -> list[LexborNode] | None:
        """Those that are no blocks. None if taking them by name could move a node too often."""
        if len(self._found) > _MOST_NAMES:
            return None
        kinds = [nodes for name, nodes in self._found.items() if name not in {"html", "head"}]
        return [*chain.from_iterable(nodes for nodes in kinds if nodes[0].tag_id not in BLOCKS)]

    def __call__(self, *tags: str) -> list[LexborNode]:
        nodes = []
        for tag in tags:
            if tag in self._found:
                nodes += self._found[tag]
        return nodes


def show(tree: LexborHTMLParser, elements: Elements) -> None:
    """Take out what is hidden, and put in the words that are shown without being text."""
    hidden = _hidden_by_sheets(tree, elements("style")) + _unslotted(elements)
    hidden += [node for node in elements("dialog") if "open" not in node.attributes]
    hidden += _hidden_by_attributes(tree)
    if hidden and elements("script") and len(mains := elements("main")) == 1:
        hidden = _except_around(mains[0], hidden)
    for node in elements("input"):
        attributes = node.attributes
        words = attributes.get("value") or attributes.get("placeholder")
        if words and (attributes.get("type") or "").lower() not in _WITHOUT_TEXT:
            node.insert_child(f" {words} ")
    for node in elements("textarea"):
        if (words := node.attributes.get("placeholder")) and not node.text():
            node.insert_child(f" {words} ")
    for node in [node for menu in elements("select") for node in menu.css("[label]")]:
        if (words := node.attributes["label"]) and words != node.text().strip():
            node.insert_child(f" {words} ")
    for node in elements("text"):
        node.insert_after(" ")
    for node in elements("rt"):
        # A reading must not part the characters that it stands above.
        if (ruby := ancestor(node, "ruby")) is not None and not node.css_matches("ruby"):
            ruby.insert_child(f" {node.text()} ")
            hidden.append(node)
    for node in hidden + elements(*_UNSHOWN.split()):
        # A page that hides all of itself does so only until it has loaded.
        if node.tag not in {"html", "body"}:
            node.remove(recursive=False)
    _choose_noscript(tree, elements("noscript"))


def _except_around(main: LexborNode, hidden: list[LexborNode]) -> list[LexborNode]:
    """A page hides its only `<main>` just until its scripts have run."""
    around = set()
    node: LexborNode | None = main
    while node is not None:
        around.add(node.mem_id)
        node = node.parent
    return [node for node in hidden if node.mem_id not in around]


def _hidden_by_attributes(tree: LexborHTMLParser) -> list[LexborNode]:
    hidden = []
    for node in tree.css("[hidden],[style]"):
        attributes = node.attributes
        style = attributes.get("style") or ""
        display = _last(_DISPLAY, style)
        if display == "none" or _is_invisible(node, style):
            hidden.append(node)
        elif display.startswith(_BLOCK_DISPLAYS) and node.tag != "html":
            node.insert_before(" ")
            node.insert_after(" ")
        elif "hidden" in attributes and not display:
            # React streams the parts of a page in hidden elements, and then moves them into place.
            streamed = (attributes.get("id") or "").startswith("S:")
            if not streamed and (attributes["hidden"] or "").lower() != "until-found":
                hidden.append(node)
    return hidden


def _is_invisible(node: LexborNode, style: str) -> bool:
    return _last(_VISIBILITY, style) in {"hidden", "collapse"} and not node.css_matches(
        "[style*=visible i]"
    )


def _last(property_: re.Pattern[str], declarations: str) -> str:
    values: list[str] = property_.findall(declarations)
    return values[-1].lower() if values else ""


def _hidden_by_sheets(tree: LexborHTMLParser, styles: list[LexborNode]) -> list[LexborNode]:
    """Those that a rule for one class or id hides, and that no rule may show again."""
    sheet = "".join(
        node.text()
        for node in styles
        if (node.attributes.get("media") or "all") in {"all", "screen"}
        and ancestor(node, "noscript", SHADOW_ROOT) is None
    )
    if len(sheet) > _MAX_SHEET or not ("none" in sheet or "hidden" in sheet):
        return []
    hiding, showing = _names_in(sheet)
    # What is shown to readers without scripts, scripts show to the others.
    showing |= _names_in("".join(node.text() for node in styles if ancestor(node, "noscript")))[1]
    hidden = []
    for node in tree.css("[class],[id]") if hiding else ():
        attributes = node.attributes
        names = {f"#{node.id}", *(f".{name}" for name in (attributes.get("class") or "").split())}
        if names & hiding and not (
            names & showing or _DISPLAY.search(attributes.get("style") or "")
        ):
            hidden.append(node)
    return hidden


@lru_cache(64)
def _names_in(sheet: str) -> tuple[frozenset[str], frozenset[str]]:
    """The classes and ids that are hidden outright, and those in rules that show something."""
    hiding: set[str] = set()
    showing: set[str] = set()
    preludes: list[str] = []
    for text, brace in _CSS_PART.findall(_CSS_COMMENT.sub("", sheet)):
        if brace == "{":
            preludes.append(text.rpartition(";")[2])
        elif preludes:
            selectors = preludes.pop()
            values = {_last(_DISPLAY, text), _last(_VISIBILITY, text)} - {""}
            if not values & {"none", "hidden"}:
                showing.update(_CSS_NAME.findall(selectors) if values else ())
            elif not preludes:
                hiding.update(filter(_CSS_NAME.fullmatch, map(str.strip, selectors.split(","))))
    return _unescaped(hiding), _unescaped(showing)


def _unescaped(names: set[str]) -> frozenset[str]:
    return frozenset(name.replace("\\", "") for name in names)


def _unslotted(elements: Elements) -> list[LexborNode]:
    """The children of shadow hosts that no slot takes, and the slots that are filled."""
    slots: defaultdict[int, list[LexborNode]] = defaultdict(list)
    for slot in elements("slot"):
        if (root := ancestor(slot, SHADOW_ROOT)) is not None:
            slots[root.mem_id].append(slot)
    hidden = []
    hosts = set()
    for root in elements(SHADOW_ROOT):
        host = root.parent
        if host is None or host.mem_id in hosts or "shadowrootmode" not in root.attributes:
            continue
        hosts.add(host.mem_id)
        named = {slot.attributes.get("name") or "": slot for slot in reversed(slots[root.mem_id])}
        for child in list(host.iter(include_text=True)):
            if child.mem_id == root.mem_id or child.is_comment_node:
                continue
            name = (child.is_element_node and child.attributes.get("slot")) or ""
            hidden.append(named.get(name, child))
            if name:
                child.insert_before(" ")
                child.insert_after(" ")
    return list({node.mem_id: node for node in hidden}.values())


def _choose_noscript(tree: LexborHTMLParser, nodes: list[LexborNode]) -> None:
    """It stays only where it is most of the page, standing in for what scripts would show."""
    if not nodes or tree.body is None:
        return
    sizes = [0 if _asks_for_scripts(text := node.text()) else _letters(text) for node in nodes]
    stands_in = any(sizes) and 2 * sum(sizes) > _letters(tree.body.text())
    for node, size in zip(nodes, sizes, strict=True):
        if not (stands_in and size):
            node.remove(recursive=False)


def _letters(text: str) -> int:
    return sum(map(len, text.split()))


def _asks_for_scripts(text: str) -> bool:
    return _letters(text) < 300 and bool(re.search(r"javascript|\bjs\b", text, re.I))
