"""Parse filters that read a page's HTML. They pass over pages that have none."""

from __future__ import annotations

import logging
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from scrapy_stormlike.core import limits
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters.base import Context, check_rule_count
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.parsefilters.base import ParseFilter
from scrapy_stormlike.parsefilters.xpath import MAX_REPEATED_ELEMENTS, XPath, all_text
from scrapy_stormlike.parsing.text import collapse
from scrapy_stormlike.settings.parsing import MAX_LINKS, TEXT_MAX_LENGTH
from scrapy_stormlike.utils.urls import resolve

if TYPE_CHECKING:
    from scrapy_stormlike.parsing import Page

logger = logging.getLogger(__name__)

T = TypeVar("T")
Expressions: TypeAlias = Mapping[str, str | Sequence[str]]

_REPEATS_CUT = limits.fixed_cut(
    limits.TAGS, MAX_REPEATED_ELEMENTS, "elements in a filter's matches that lie inside others"
)
_PSEUDO_ELEMENT = re.compile(r"(.*?)(?:::(text)|::attr\(\s*([^\s)]+)\s*\))?\s*", re.S)


def compile_each(expressions: Any, compile_: Callable[[str], T]) -> dict[str, list[T]]:
    if not isinstance(expressions, Mapping):
        raise ConfigError(f"{expressions!r:.200} is not a dict from names to expressions.")
    listed = {}
    for key, value in expressions.items():
        sources = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(source, str) for source in sources):
            raise ConfigError(f"{key} = {value!r:.200} is not a string or a list of strings.")
        listed[key] = sources
    check_rule_count(sum(map(len, listed.values())), "The filter")
    return {key: list(map(compile_, sources)) for key, sources in listed.items()}


class _TextLimit:
    """Nested elements repeat their text, so a small page could yield gigabytes."""

    def __init__(self, context: Context) -> None:
        self._length = TEXT_MAX_LENGTH(context.settings)
        self._cut = limits.cut_at(
            TEXT_MAX_LENGTH, context.settings, limits.TEXT, "characters in a filter's matches"
        )

    def take(self, values: Iterable[str], page: Page) -> list[str]:
        kept, room = [], self._length
        for value in values:
            kept.append(value[:room])
            room -= len(value)
            if room < 0:
                page.note_cut(self._cut)
                break
        return kept


def _matches(expression: XPath, page: Page) -> Iterator[str]:
    return expression.values(page.dom, on_excess=partial(page.note_cut, _REPEATS_CUT))


@dataclass
class XPathFilter(ParseFilter):
    """Appends to each metadata key the results of its first expression that has any."""

    fields: Expressions
    xsoup: bool = False

    def open(self, context: Context) -> None:
        self._fields = compile_each(self.fields, partial(XPath, xsoup=self.xsoup))
        self._limit = _TextLimit(context)

    def filter(self, page: Page) -> None:
        if page.dom is None:
            return
        for key, expressions in self._fields.items():
            for expression in expressions:
                if values := self._limit.take(_matches(expression, page), page):
                    page.metadata[key] = [*page.metadata.get(key, ()), *values]
                    break


class _Selector:
    def __init__(self, source: str) -> None:
        from selectolax.lexbor import LexborHTMLParser, SelectolaxError

        parts = _PSEUDO_ELEMENT.fullmatch(source)
        assert parts is not None
        self._css, self._own_text, self._attribute = parts.groups("")
        try:
            LexborHTMLParser("").css(self._css)
        except SelectolaxError:
            raise ConfigError(f"{source!r:.200} is not a valid CSS selector.") from None

    def values(self, tree: Any) -> Iterator[str]:
        for node in tree.css(self._css):
            if self._attribute:
                value = (node.attributes.get(self._attribute.lower()) or "").strip()
            else:
                value = collapse(node.text(deep=not self._own_text))
            if value:
                yield value


@dataclass
class CssFilter(ParseFilter):
    """As `XPathFilter`, with CSS selectors that may end in `::text` or `::attr(name)`."""

    fields: Expressions

    def open(self, context: Context) -> None:
        self._fields = compile_each(self.fields, _Selector)
        self._limit = _TextLimit(context)

    def filter(self, page: Page) -> None:
        if page.tree is None:
            return
        for key, selectors in self._fields.items():
            for selector in selectors:
                if values := self._limit.take(selector.values(page.tree), page):
                    page.metadata[key] = [*page.metadata.get(key, ()), *values]
                    break


@dataclass
class LinkFilter(ParseFilter):
    """Adds the results of every XPath expression to the outlinks."""

    expressions: Expressions | str | Sequence[str]
    xsoup: bool = False

    def open(self, context: Context) -> None:
        given = self.expressions
        labelled = given if isinstance(given, Mapping) else {"expressions": given}
        compiled = compile_each(labelled, partial(XPath, xsoup=self.xsoup))
        self._expressions = [each for group in compiled.values() for each in group]
        self._max_links = MAX_LINKS(context.settings)
        self._links_cut = limits.cut_at(MAX_LINKS, context.settings, limits.LINKS, "links")
        self._limit = _TextLimit(context)

    def filter(self, page: Page) -> None:
        if page.dom is None:
            return
        values = (value for each in self._expressions for value in _matches(each, page))
        urls = [resolve(page.url, value) for value in self._limit.take(values, page) if value]
        if any(urls):
            known = {link.url for link in page.outlinks}
            new = [Outlink(url) for url in dict.fromkeys(urls) if url and url not in known]
            room = max(self._max_links - len(page.outlinks), 0)
            page.outlinks.extend(new[:room])
            if len(new) > room:
                page.note_cut(self._links_cut)


@dataclass
class ContentFilter(ParseFilter):
    """Replaces the text by that of the first XPath expression with any, and records its label."""

    patterns: Expressions

    def open(self, context: Context) -> None:
        self._patterns = compile_each(self.patterns, partial(XPath, render=all_text))
        self._limit = _TextLimit(context)

    def filter(self, page: Page) -> None:
        if page.dom is None:
            return
        for label, expressions in self._patterns.items():
            for expression in expressions:
                texts = self._limit.take(expression.values(page.dom, repeats=0), page)
                if any(texts):
                    page.text = "".join(f"{text}\n" for text in texts)
                    page.metadata["contentFilter.matched"] = [label]
                    return


@dataclass
class DebugFilter(ParseFilter):
    """Appends each page, as XPath sees it, to a file: a temporary one unless it is named."""

    file: str | Path | None = None

    def filter(self, page: Page) -> None:
        from lxml import etree

        if page.dom is None:
            return
        if self.file is None:
            with tempfile.NamedTemporaryFile(prefix="dom-", suffix=".xml", delete=False) as file:
                self.file = file.name
            logger.info("Pages are dumped to %s", self.file)
        with Path(self.file).open("ab") as dump:
            dump.write(etree.tostring(page.dom, encoding="utf-8") + b"\n")
