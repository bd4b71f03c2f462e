"""What a URL filter is, and how a chain of them decides."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from scrapy_stormlike.filters.base import Filter, RuleFile
from scrapy_stormlike.model import Metadata
from scrapy_stormlike.utils.urls import redact

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Rejection:
    """Which filter turned a URL down, and by which of its rules."""

    filter: str
    rule: str = ""
    failed: bool = False
    """Whether the filter broke down instead of judging."""

    def __str__(self) -> str:
        return f"{self.filter} ({self.rule})" if self.rule else self.filter


Verdict: TypeAlias = str | bool | Rejection | None


class URLFilter(Filter):
    """Keeps, rewrites or rejects the links that a crawl finds."""

    checks_stored = False
    """Whether URLs that are already stored pass `filter` too, with no source, before a fetch."""

    @property
    def _rewrites(self) -> bool:
        """Whether it makes URLs that the filters before it could misjudge once they are stored."""
        return False

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        """The URL to go on with, or True to keep it. None, False or `self.reject()` drops it."""
        raise NotImplementedError

    def _filter_stored(self, url: str, metadata: Metadata) -> Verdict:
        """As `filter`, for a stored URL with its own metadata."""
        return self.filter(url, None, {})

    def reject(self, rule: str = "") -> Rejection:
        """A rejection that is counted under `rule`."""
        return Rejection(self.name, rule)


class FunctionFilter(URLFilter):
    """A function of the URL alone, or of all that `URLFilter.filter` gets."""

    def __init__(self, function: Callable[..., Verdict]) -> None:
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self._function = function
        signature = inspect.signature(function)
        try:
            signature.bind("url")
            self.checks_stored = True
        except TypeError:
            try:
                signature.bind("url", "source_url", "source_metadata")
            except TypeError:
                raise TypeError(
                    "it must take (url) or (url, source_url, source_metadata)"
                ) from None

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        if self.checks_stored:
            return self._function(url)
        return self._function(url, source_url, source_metadata)


class UrlFilterChain:
    """Filters in order. The first rejection ends it, and so does a filter that raises."""

    def __init__(
        self, filters: Sequence[URLFilter], rule_files: Sequence[RuleFile[Any]] = ()
    ) -> None:
        self.filters = list(filters)
        self.rule_files = list(rule_files)
        self.on_rejection: Callable[[str, Rejection], None] = lambda url, rejection: None
        self._reported: set[Rejection] = set()

    def __bool__(self) -> bool:
        return bool(self.filters)

    @property
    def generation(self) -> int:
        """Grows whenever rules are reloaded."""
        return sum(file.generation for file in self.rule_files)

    def apply(self, url: str, source_url: str | None, source_metadata: Metadata) -> str | Rejection:
        """The URL as the filters leave it, or why it is dropped."""
        for each in self.filters:
            try:
                verdict = each.filter(url, source_url, source_metadata)
                if verdict is url:
                    continue
                result = _interpret(each, url, verdict)
            except Exception as error:
                result = self._failure(each, url, error)
            if isinstance(result, Rejection):
                self.on_rejection(url, result)
                return result
            url = result
        return url

    def check_stored(self, url: str, metadata: Metadata) -> Rejection | None:
        """Why the current rules reject a stored URL, of those that need no source page."""
        last_rewriter = max((i for i, f in enumerate(self.filters) if f._rewrites), default=0)
        for each in self.filters[last_rewriter:]:
            if not each.checks_stored:
                continue
            try:
                result = _interpret(each, url, each._filter_stored(url, metadata))
            except Exception as error:
                result = self._failure(each, url, error)
            if isinstance(result, Rejection):
                self.on_rejection(url, result)
                return result
        return None

    def _failure(self, culprit: URLFilter, url: str, error: Exception) -> Rejection:
        rejection = Rejection(culprit.name, type(error).__name__, failed=True)
        if rejection not in self._reported:
            self._reported.add(rejection)
            logger.error(
                "The URL filter %s failed on %.200s, which is rejected. Repeats are only counted.",
                culprit.name,
                redact(url[:2000]),
                exc_info=error,
            )
        return rejection


def _interpret(judge: URLFilter, url: str, verdict: object) -> str | Rejection:
    if not verdict:
        return judge.reject()
    if isinstance(verdict, str | Rejection):
        return verdict
    if inspect.iscoroutine(verdict):
        verdict.close()
        raise TypeError("a filter cannot be async")
    return url
