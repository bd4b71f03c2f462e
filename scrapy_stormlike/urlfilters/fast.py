"""Path rules grouped by host, domain and metadata, so that a URL meets only its own."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters.base import Context, Rules, check_rule_count
from scrapy_stormlike.filters.jsontext import parse_json, place_of
from scrapy_stormlike.filters.matching import Pattern, PatternSet
from scrapy_stormlike.model import Metadata
from scrapy_stormlike.settings.filters import FAST_FILTER_FILE
from scrapy_stormlike.urlfilters.base import URLFilter, Verdict
from scrapy_stormlike.urlfilters.simple import has_value
from scrapy_stormlike.utils.urls import host_of, normalize

logger = logging.getLogger(__name__)

_RULE = re.compile(r"(allow|deny)path(query)?\s+(.+)", re.I | re.S)
_PATH_AND_QUERY = re.compile(r"[^/?#]*(?://[^/?#]*)?(([^?#]*)[^#]*)")


class _Scope:
    def __init__(self, name: str, lines: list[Any], place: Callable[[Any], str]) -> None:
        self.denials: list[str | None] = []
        """For each rule, its label if it denies."""
        groups: dict[bool, dict[int, Pattern]] = {}
        for position, line in enumerate(lines):
            if not (isinstance(line, str) and (rule := _RULE.fullmatch(line.strip()))):
                raise ConfigError(
                    f"{place(line)}: {line!r:.200} is no rule. Use AllowPath, DenyPath, "
                    "AllowPathQuery or DenyPathQuery, a space and a pattern."
                )
            self.denials.append(f"{name} {rule[0]}" if rule[1].lower() == "deny" else None)
            groups.setdefault(bool(rule[2]), {})[position] = Pattern(rule[3], partial(place, line))
        self._patterns = sorted(pair for group in groups.values() for pair in group.items())
        self._groups = [
            (with_query, list(patterns), PatternSet(list(patterns.values())))
            for with_query, patterns in groups.items()
        ]

    def denies_all(self) -> bool:
        for position, pattern in self._patterns:
            if self.denials[position] is None:
                return False
            if pattern.matches_all("/"):
                return True
        return False

    def first(self, path: str, path_and_query: str) -> int | None:
        hits = [
            positions[index]
            for with_query, positions, patterns in self._groups
            if (index := patterns.first(path_and_query if with_query else path)) is not None
        ]
        return min(hits) if hits else None


class _Scopes:
    def __init__(self, document: Any, place: Callable[[Any], str]) -> None:
        self.hosts: dict[str, _Scope] = {}
        self.domains: dict[str, _Scope] = {}
        self.by_metadata: list[tuple[str, str, _Scope]] = []
        self.everywhere: _Scope | None = None
        if isinstance(document, Mapping) and len(document) == 1:
            (document,) = document.values()
        if not isinstance(document, list | tuple):
            raise ConfigError(f'{place(None)} is not a list of {{"scope": …, "patterns": […]}}.')
        lists = (entry.get("patterns") for entry in document if isinstance(entry, Mapping))
        check_rule_count(sum(len(p) for p in lists if isinstance(p, list | tuple)), place(None))
        for entry in document:
            match entry:
                case {"scope": str(name), "patterns": [*lines]}:
                    self._add(name, _Scope(name.strip(), lines, place), place)
                case _:
                    raise ConfigError(
                        f'{place(None)}: {entry!r:.200} needs a "scope" and a list of "patterns".'
                    )

    def _add(self, name: str, scope: _Scope, place: Callable[[Any], str]) -> None:
        kind, _, value = (part.strip() for part in name.partition(":"))
        kind = kind.lower()
        if kind == "global" and not value:
            self.everywhere = scope
        elif kind in {"host", "domain"} and value:
            host = value.strip(".").lower()
            if not host.isascii():
                host = host_of(normalize(f"http://{host}/") or "")
            (self.hosts if kind == "host" else self.domains)[host] = scope
        elif kind != "metadata":
            raise ConfigError(
                f"{place(name)}: {name!r} is no scope. "
                "Use GLOBAL, host:NAME, domain:NAME or metadata:KEY=VALUE."
            )
        elif "=" in value:
            key, _, wanted = value.partition("=")
            self.by_metadata.append((key, wanted.lower(), scope))
        else:
            logger.warning("%s: %r has no =, so it never applies", place(name), name)

    def denies_all(self, narrow: bool) -> bool:
        others = (*self.hosts.values(), *self.domains.values(), *(s for *_, s in self.by_metadata))
        if narrow and any(None in scope.denials for scope in others):
            return False
        return self.everywhere is not None and self.everywhere.denies_all()

    def applying(self, host: str, metadata: Metadata | None, narrow: bool) -> Iterator[_Scope]:
        """With `narrow`, subdomains go before their domains. `metadata` is None if unknown."""
        if host in self.hosts:
            yield self.hosts[host]
        if self.domains:
            labels = host.split(".")[-127:]
            for start in range(len(labels))[:: 1 if narrow else -1]:
                if scope := self.domains.get(".".join(labels[start:])):
                    yield scope
        for key, value, scope in self.by_metadata:
            if metadata is None and narrow and None in scope.denials:
                # The source page, which is gone, may have had the last word.
                return
            if metadata and has_value(metadata, key, value):
                yield scope
        if self.everywhere:
            yield self.everywhere


@dataclass
class FastFilter(URLFilter):
    """In each scope the first rule found decides. A denial rejects, and no denial keeps."""

    rules: Sequence[Mapping[str, Any]] | None = None
    file: str | PathLike[str] | None = None
    refresh: float | str | None = None
    allow_is_final: bool = False
    """Whether an Allow rule also spares the URL the wider scopes."""

    checks_stored = True

    def open(self, context: Context) -> None:
        if self.rules is None:
            file = self.file or FAST_FILTER_FILE(context.settings)
            self._current = context._rule_file(file, self._compile_file, self.refresh)
        else:
            self._current = Rules(self._compile(self.rules, lambda value: "rules"))

    def _compile_file(self, text: str, source: str) -> _Scopes:
        return self._compile(parse_json(text, source), lambda value: place_of(value, text, source))

    def _compile(self, document: Any, place: Callable[[Any], str]) -> _Scopes:
        scopes = _Scopes(document, place)
        if scopes.denies_all(self.allow_is_final):
            raise ConfigError(
                f"{place(None)}: the GLOBAL scope denies every URL. Put an Allow rule first in it, "
                "or in a narrower scope and set allow_is_final (allowIsFinal in a file)."
            )
        return scopes

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        return self._judge(url, source_metadata)

    def _filter_stored(self, url: str, metadata: Metadata) -> Verdict:
        return self._judge(url, None)

    def _judge(self, url: str, source_metadata: Metadata | None) -> Verdict:
        parts = _PATH_AND_QUERY.match(url)
        assert parts is not None
        scopes = self._current.rules.applying(host_of(url), source_metadata, self.allow_is_final)
        for scope in scopes:
            if (position := scope.first(parts[2], parts[1])) is None:
                continue
            if denial := scope.denials[position]:
                return self.reject(denial)
            if self.allow_is_final:
                break
        return url
