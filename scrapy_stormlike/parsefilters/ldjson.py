"""Metadata from a page's JSON-LD."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters.base import Context
from scrapy_stormlike.parsefilters.base import ParseFilter
from scrapy_stormlike.parsefilters.markup import Expressions, compile_each
from scrapy_stormlike.parsing.text import clean
from scrapy_stormlike.utils.urls import redact

if TYPE_CHECKING:
    from scrapy_stormlike.parsing import Page

logger = logging.getLogger(__name__)

# Numbers stay as they were written, and sites put raw line breaks in their strings.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_OPENING = re.compile(r"(?:[\s/*]|<!--|<!\[CDATA\[)*+")


@dataclass
class LdJsonFilter(ParseFilter):
    """Appends to each key what its JSON Pointer finds, in any script, array or `@graph`."""

    fields: Expressions

    def open(self, context: Context) -> None:
        self._fields = compile_each(self.fields, _pointer)

    def filter(self, page: Page) -> None:
        things = [thing for script in _scripts(page) for thing in _things(script)]
        for key, pointers in self._fields.items():
            for pointer in pointers:
                values = dict.fromkeys(v for thing in things for v in _values(thing, pointer))
                if values:
                    page.metadata[key] = [*page.metadata.get(key, ()), *values]
                    break


def _pointer(source: str) -> list[str]:
    if not source.startswith("/"):
        raise ConfigError(f"{source!r:.200} is not a JSON Pointer. Write it as /author/0/name.")
    return [step.replace("~1", "/").replace("~0", "~") for step in source.split("/")[1:]]


def _scripts(page: Page) -> Iterator[Any]:
    if page.tree is None:
        return
    for script in page.tree.css('script[type*="ld+json" i]'):
        try:
            yield _DECODER.raw_decode(_OPENING.sub("", script.text(), 1))[0]
        except (ValueError, RecursionError) as error:
            logger.debug("Bad JSON-LD on %.200s: %s", redact(page.url[:2000]), error)


def _things(script: Any) -> Iterator[Any]:
    pending = [script]
    while pending:
        thing = pending.pop()
        yield thing
        if isinstance(thing, list):
            pending += reversed(thing)
        elif isinstance(thing, dict) and "@graph" in thing:
            pending.append(thing["@graph"])


def _values(thing: Any, pointer: list[str]) -> Iterator[str]:
    for step in pointer:
        if isinstance(thing, dict) and step in thing:
            thing = thing[step]
        elif isinstance(thing, list) and step.isdecimal() and int(step) < len(thing):
            thing = thing[int(step)]
        else:
            return
    for value in thing if isinstance(thing, list) else [thing]:
        if not isinstance(value, dict | list):
            yield clean(value) if isinstance(value, str) else json.dumps(value)
