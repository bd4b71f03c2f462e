"""What a parse filter is, and how a chain of them runs."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from scrapy_stormlike.errors import ParseError
from scrapy_stormlike.filters.base import Filter, RuleFile
from scrapy_stormlike.model import Outlink, to_metadata
from scrapy_stormlike.utils.urls import redact

if TYPE_CHECKING:
    from scrapy_stormlike.parsing import Page

logger = logging.getLogger(__name__)


class ParseFilter(Filter):
    """Adds to, or changes, what is known of a parsed page."""

    def filter(self, page: Page) -> None:
        """Change the page's title, text or metadata, or `add_outlink` or `add_subdocument`."""
        raise NotImplementedError


class FunctionFilter(ParseFilter):
    def __init__(self, function: Callable[[Page], None]) -> None:
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self._function = function
        try:
            inspect.signature(function).bind("page")
        except TypeError:
            raise TypeError("it must take (page)") from None

    def filter(self, page: Page) -> None:
        self._function(page)


class ParseFilterChain:
    """Filters in order. One that raises makes the page an error."""

    def __init__(
        self,
        filters: Sequence[ParseFilter],
        jsoup_filters: Sequence[ParseFilter] = (),
        rule_files: Sequence[RuleFile[Any]] = (),
    ) -> None:
        self.filters = list(filters)
        self.jsoup_filters = list(jsoup_filters)
        self.rule_files = list(rule_files)
        self._reported: set[tuple[str, type]] = set()

    def __bool__(self) -> bool:
        return bool(self.filters or self.jsoup_filters)

    def apply(self, page: Page) -> None:
        """Raises ParseError."""
        if page.kind == "html":
            self._run(self.jsoup_filters, page, "jsoup filtering")
        self._run(self.filters, page, "content filtering")
        for each in [page, *page.subdocuments]:
            # Writing a lone value is the likeliest slip in a filter, and its meaning is plain.
            if loose := {k: v for k, v in each.metadata.items() if not _is_texts(v)}:
                for key in loose:
                    del each.metadata[key]
                each.metadata.update(to_metadata(loose))

    def _run(self, filters: list[ParseFilter], page: Page, stage: str) -> None:
        for each in filters:
            try:
                each.filter(page)
                _check(page)
            except ParseError:
                raise
            except Exception as error:
                if (each.name, type(error)) not in self._reported:
                    self._reported.add((each.name, type(error)))
                    logger.exception(
                        "The parse filter %s failed on %.200s. Repeats are only counted.",
                        each.name,
                        redact(page.url[:2000]),
                    )
                raise ParseError(stage, f"{each.name}: {type(error).__name__}: {error}") from error


def _check(page: Page) -> None:
    """A slip would otherwise fail far from its filter, in an index or a store."""
    for each in [page, *page.subdocuments]:
        if not (isinstance(each.title, str) and isinstance(each.text, str)):
            raise TypeError("title and text must be strings")
    # Asking for the outlinks would build them.
    if not all(isinstance(link, Outlink) for link in vars(page).get("outlinks", ())):
        raise TypeError("add links with page.add_outlink(url)")


def _is_texts(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)
