"""Matching in bounded time: all at once in RE2 where it can, else under a time limit."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters.javachars import PatternError
from scrapy_stormlike.filters.javaregex import JavaPattern, compile_backtracking

MOST_TIME = 0.1
LEAST_TIME = 0.002
_SHARE_OF_TIME = 0.05
_SET_MEMORY = 32 * 2**20
_ANY_REST = re.compile(r"(?<!\\)(?:\.[*+]|\(\.[*+]\))\$?\Z")
_LOOKS_FURTHER = re.compile(r"\$|\\[bBzZ]|\(\?(?:!|<!|>)|[*+?}]\+")


class _Allowance:
    """The time that a pattern may take for one text. It is used up, and slowly grows back.

    A page may hold thousands of links, so a fixed limit for each would add up to a hang.
    """

    def __init__(self) -> None:
        self._left = MOST_TIME
        self._since = 0.0

    def __enter__(self) -> float:
        now = time.monotonic()
        self._left = min(self._left + (now - self._since) * _SHARE_OF_TIME, MOST_TIME)
        self._since = now
        return max(self._left, LEAST_TIME)

    def __exit__(self, *error: object) -> None:
        now = time.monotonic()
        # Quick searches are free, or a busy crawl would leave nothing for its long URLs.
        if (spent := now - self._since) > LEAST_TIME:
            self._left, self._since = max(self._left - spent, 0), now


class Pattern:
    """One rule's pattern. `place` says where it was written, for errors."""

    def __init__(self, source: Any, place: str | Callable[[], str], *, whole: bool = False) -> None:
        self._place = place
        self._allowance = _Allowance()
        self.source: str = getattr(source, "pattern", source)
        if not isinstance(self.source, str) or getattr(source, "flags", re.UNICODE) != re.UNICODE:
            raise self._error("it must be a string, with any flags inside it as in (?i)")
        try:
            self._java = JavaPattern(self.source, whole=whole)
        except PatternError as error:
            raise self._error(error) from None
        self.linear = self._java.translation.linear
        if self.linear is None:
            self.validate()

    def _error(self, reason: object) -> ConfigError:
        place = self._place if isinstance(self._place, str) else self._place()
        return ConfigError(f"{place}: the pattern {self.source!s:.200} is not valid: {reason}.")

    @cached_property
    def _compiled(self) -> Any:
        return compile_backtracking(self._java.translation.backtracking)

    def validate(self) -> None:
        try:
            self._compiled  # noqa: B018
        except PatternError as error:
            raise self._error(error) from None

    def search(self, text: str) -> bool:
        with self._allowance as seconds:
            return self._search(text, 0, seconds) is not None

    def matches_all(self, *prefixes: str) -> bool:
        """Whether it is sure to be found in every text that starts with one of `prefixes`."""
        # Short of these constructs, what follows a match cannot undo it.
        if _LOOKS_FURTHER.search(_ANY_REST.sub("", self.source)):
            return False
        return all(map(self.search, prefixes))

    def replacer(self, substitution: str) -> Callable[[str], str]:
        """A function that does what Java's `replaceAll` does."""
        self.validate()
        try:
            parts = self._java.substitution(substitution)
        except PatternError as error:
            raise self._error(error) from None

        def replace(text: str) -> str:
            pieces, copied, start = [], 0, 0
            with self._allowance as seconds:
                deadline = time.thread_time() + seconds
                while start <= len(text) and (found := self._search(text, start, seconds)):
                    pieces.append(text[copied : found.start()])
                    pieces += (p if isinstance(p, str) else found[p] or "" for p in parts)
                    copied = found.end()
                    # After an empty match, Java looks on from the next character.
                    start = copied + (found.start() == copied)
                    if time.thread_time() > deadline:
                        raise self._too_slow()
            return "".join(pieces) + text[copied:]

        return replace

    def _search(self, text: str, start: int, seconds: float) -> Any:
        try:
            return self._compiled.search(text, start, concurrent=False, timeout=seconds)
        except TimeoutError:
            raise self._too_slow() from None

    def _too_slow(self) -> TimeoutError:
        return TimeoutError(f"the pattern {self.source:.200} took too long")


class PatternSet:
    """Patterns in order, searched in one pass."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = list(patterns)
        self._sets: list[tuple[Any, list[int]]] = []
        self._backtracking = [i for i, p in enumerate(patterns) if p.linear is None]
        self._compile([i for i, p in enumerate(patterns) if p.linear is not None])
        self._backtracking.sort()

    def _compile(self, indexes: list[int]) -> None:
        if not indexes:
            return
        import re2

        options = re2.Options()
        options.log_errors, options.never_capture, options.max_mem = False, True, _SET_MEMORY
        options.encoding = re2.Options.Encoding.LATIN1
        compiled = re2.Set.SearchSet(options)
        try:
            for index in indexes:
                compiled.Add(self.patterns[index].linear.encode())  # type: ignore[union-attr]
            compiled.Compile()
            self._sets.append((compiled, indexes))
        except re2.error:
            # Too large together, or one of them is past a limit of RE2.
            if len(indexes) == 1:
                self.patterns[indexes[0]].validate()
                self._backtracking += indexes
            else:
                self._compile(indexes[: len(indexes) // 2])
                self._compile(indexes[len(indexes) // 2 :])

    def _sift(self, text: str) -> tuple[list[int], Sequence[int]]:
        """The patterns known to match, and those that still have to be tried."""
        if not (text.isascii() and text.isprintable()):
            return [], range(len(self.patterns))
        data = text.encode()
        hits = []
        for compiled, indexes in self._sets:
            for found in compiled.Match(data) or ():
                hits.append(indexes[found])
        return hits, self._backtracking

    def first(self, text: str, start: int = 0) -> int | None:
        """The index of the first pattern, from `start` on, that is found in `text`."""
        hits, untried = self._sift(text)
        if start:
            hits = [hit for hit in hits if hit >= start]
        best = min(hits) if hits else None
        for index in untried:
            if best is not None and index > best:
                break
            if index >= start and self.patterns[index].search(text):
                return index
        return best

    def all(self, text: str) -> set[int]:
        hits, untried = self._sift(text)
        return {*hits, *(index for index in untried if self.patterns[index].search(text))}
