"""XPath as StormCrawler's files write it: upper-case names, `serialize(…)` and Xsoup's steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from lxml import etree, html
from lxml.html import defs

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.parsing.text import collapse

MAX_REPEATED_ELEMENTS = 100_000
"""Each match renders all that is inside it, so deep nesting would take quadratic time."""

_LITERAL = r"""(?:"[^"]*"|'[^']*')"""
_TOKEN = re.compile(
    rf"(?P<name_test>\b(?:local-)?name\(\s*\.?\s*\)\s*(?:!?=|,)\s*{_LITERAL})|{_LITERAL}"
    r"|(?P<name>[^\W\d][\w.-]*)(?P<call>\s*\()?"
)
_STRUCTURE = re.compile(rf"{_LITERAL}|[\[\]()|]")
_SERIALIZE = re.compile(r"\s*serialize\s*\((.*)\)\s*", re.S)
_LAST_STEP = re.compile(r"(.*)/\s*(\w+)\(\s*\)\s*", re.S)
_FUNCTIONS = (
    "and boolean ceiling comment concat contains count div false floor id lang last local-name mod "
    "name namespace-uri node normalize-space not number or position processing-instruction round "
    "starts-with string string-length substring substring-after substring-before sum text "
    "translate true"
)
_HTML5_BLOCKS = "article aside details figcaption figure footer header main nav section summary"
_BLOCKS = frozenset([*defs.block_tags, *_HTML5_BLOCKS.split(), "br", "option"]) - {"del", "ins"}
_HIDDEN = frozenset(["script", "style"])
_count_elements = etree.XPath("count(descendant-or-self::*)")


def _lines(element: Any) -> list[str]:
    """The visible text, block by block."""
    lines: list[list[str]] = [[]]
    for event, node in etree.iterwalk(element, ("start", "end", "comment", "pi")):
        if node.tag in _BLOCKS:
            lines.append([])
        if event == "start":
            if node is element or node.tag not in _HIDDEN:
                lines[-1].append(node.text or "")
        elif node is not element:
            lines[-1].append(node.tail or "")
    return [text for line in lines if (text := collapse("".join(line)))]


def all_text(element: Any) -> str:
    return " ".join(_lines(element))


def raw_text(element: Any) -> str:
    return str(element.text_content()).strip()


def _own_text(element: Any) -> str:
    return collapse("".join(element.xpath("text()")))


def _outer_html(element: Any) -> str:
    return str(html.tostring(element, encoding="unicode", with_tail=False))


def _inner_html(element: Any) -> str:
    # lxml escapes ">" in attributes, so the first one ends the start tag.
    return _outer_html(element).partition(">")[2].removesuffix(f"</{element.tag}>").strip()


_XSOUP_STEPS: dict[str, Callable[[Any], str]] = {
    "allText": all_text,
    "tidyText": lambda element: "\n".join(_lines(element)),
    "html": _inner_html,
    "outerHtml": _outer_html,
}


class XPath:
    """An expression whose results are texts. `render` gives that of an element."""

    def __init__(
        self, expression: str, render: Callable[[Any], str] = raw_text, *, xsoup: bool = False
    ) -> None:
        self._source = expression
        steps = _XSOUP_STEPS | {"text": _own_text} if xsoup else _XSOUP_STEPS
        if serialized := _SERIALIZE.fullmatch(expression):
            expression = serialized[1]
        if serialized or xsoup:
            render = _outer_html
        branches = []
        for branch in _branches(expression):
            last = _LAST_STEP.fullmatch(branch)
            if last and last[2] in steps:
                path = last[1] + "*" if last[1].endswith("/") else last[1] or "/*"
                branches.append((path, steps[last[2]]))
            else:
                branches.append((branch, render))
        if len({render for _, render in branches}) == 1:
            # As one union they keep the document's order.
            branches = [("|".join(path for path, _ in branches), branches[0][1])]
        self._branches = [(self._compile(path), render) for path, render in branches]

    def _compile(self, path: str) -> Any:
        try:
            compiled = etree.XPath(_TOKEN.sub(self._fold, path), smart_strings=False, regexp=False)
            compiled(html.document_fromstring("<p>"))
        except (etree.XPathError, ValueError) as error:
            raise ConfigError(f"{self._source!r:.200} is not valid XPath 1.0: {error}.") from None
        return compiled

    def _fold(self, token: re.Match[str]) -> str:
        if token["call"] and token["name"] not in _FUNCTIONS.split():
            # lxml would notice only on a page that gets this far.
            raise ValueError(f"there is no function {token['name']}()")
        return token[0].lower() if token["name"] or token["name_test"] else token[0]

    def values(
        self,
        dom: Any,
        repeats: int = MAX_REPEATED_ELEMENTS,
        on_excess: Callable[[], None] = lambda: None,
    ) -> Iterator[str]:
        """The results. Matches inside others end once they have held `repeats` elements."""
        for compiled, render in self._branches:
            result = compiled(dom)
            if isinstance(result, bool):
                yield str(result).lower()
            elif not isinstance(result, list):
                yield f"{result:.15g}" if isinstance(result, float) else result.strip()
            else:
                covered: dict[Any, bool] = {}
                for node in result:
                    if isinstance(node, str):
                        yield node.strip()
                    elif not isinstance(node.tag, str):
                        yield (node.text or "").strip()
                    elif not _is_nested(node, covered):
                        yield render(node)
                    elif repeats > 0:
                        repeats -= _count_elements(node)
                        yield render(node)
                    else:
                        on_excess()


def _is_nested(match: Any, covered: dict[Any, bool]) -> bool:
    """Matches come in document order. `covered` remembers ancestors, so each is walked once."""
    nested, unknown = False, []
    for ancestor in match.iterancestors():
        if ancestor in covered:
            nested = covered[ancestor]
            break
        unknown.append(ancestor)
    covered.update(dict.fromkeys(unknown, nested))
    covered[match] = True
    return nested


def _branches(expression: str) -> list[str]:
    """The operands of a top-level union."""
    branches, depth, start = [], 0, 0
    for token in _STRUCTURE.finditer(expression):
        depth += (token[0] in {"[", "("}) - (token[0] in {"]", ")"})
        if token[0] == "|" and depth == 0:
            branches.append(expression[start : token.start()])
            start = token.end()
    return [*branches, expression[start:]]
