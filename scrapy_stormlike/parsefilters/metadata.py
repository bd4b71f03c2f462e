"""Parse filters that derive metadata without looking at markup."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import md5
from os import PathLike
from typing import TYPE_CHECKING, Any

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters.base import Context, Rules, check_rule_count, checked
from scrapy_stormlike.filters.jsontext import parse_json, place_of
from scrapy_stormlike.filters.matching import Pattern, PatternSet
from scrapy_stormlike.model import first
from scrapy_stormlike.parsefilters.base import ParseFilter
from scrapy_stormlike.settings.declare import number, optional, strings
from scrapy_stormlike.settings.filters import COLLECTIONS_FILE, COLLECTIONS_KEY
from scrapy_stormlike.utils.urls import domain_of, host_of

if TYPE_CHECKING:
    from scrapy_stormlike.parsing import Page


@dataclass
class DomainFilter(ParseFilter):
    """Records the page's registrable domain, or its host."""

    key: str = "domain"
    by_host: bool = False

    def filter(self, page: Page) -> None:
        if host := host_of(page.url):
            page.metadata[self.key] = [host if self.by_host else domain_of(host)]


@dataclass
class SignatureFilter(ParseFilter):
    """Records the MD5 of the bytes or the text. `copy_to` keeps the one recorded before."""

    key: str = "signature"
    copy_to: str | None = None
    use_text: bool = False

    def filter(self, page: Page) -> None:
        if self.copy_to and (old := first(page.metadata, self.key)):
            page.metadata[self.copy_to] = [old]
        data = page.body
        if self.use_text:
            data = (page.text if page.text.strip() else page.url).encode(errors="replace")
        page.metadata[self.key] = [md5(data, usedforsecurity=False).hexdigest()]


@dataclass
class CommaSplitter(ParseFilter):
    """Splits every value of these keys at its commas."""

    keys: Collection[str]

    def open(self, context: Context) -> None:
        self._keys = checked(strings, "keys", self.keys)

    def filter(self, page: Page) -> None:
        for key in self._keys:
            parts = [
                part.strip() for text in page.metadata.pop(key, ()) for part in text.split(",")
            ]
            if any(parts):
                page.metadata[key] = list(filter(None, parts))


class FormatFilter(ParseFilter):
    """Records the MIME type as one plain word in `format`."""

    def filter(self, page: Page) -> None:
        mime = (first(page.metadata, "parse.Content-Type") or "").lower()
        page.metadata["format"] = [_format_of(mime)]


def _format_of(mime: str) -> str:
    for word in ("html", "pdf", "word", "excel", "powerpoint"):
        if word in mime:
            return word
    if mime.startswith(("video/", "image/", "audio/")):
        return mime.partition("/")[0]
    return "other" if mime else "unknown"


@dataclass
class LanguageFilter(ParseFilter):
    """Appends to `key` the text's language, or every one that is at least `threshold` probable.

    It does nothing if the key `skip` is set, and trusts a language tag under the key `extracted`.
    """

    key: str = "lang"
    threshold: float | None = None
    skip: str | None = None
    extracted: str | None = "parse.lang"

    def open(self, context: Context) -> None:
        from scrapy_stormlike.parsing.language import identify

        try:
            threshold = optional(number(0, 1)).read(self.threshold)
        except (TypeError, ValueError):
            raise ConfigError(
                f"The probability {self.threshold!r} is not valid. Use a number from 0 to 1."
            ) from None
        self._identify = partial(
            identify, key=self.key, min_prob=threshold, skip=self.skip, extracted=self.extracted
        )

    def filter(self, page: Page) -> None:
        self._identify(page.text, page.metadata)


class _Collections:
    def __init__(self, entries: Any, place: Callable[[Any], str]) -> None:
        if not isinstance(entries, list | tuple):
            raise ConfigError(f'{place(None)} has no list of "collections".')
        patterns: list[Any] = []
        self._owners: list[tuple[int, str, bool]] = []
        """For each pattern: its collection's position and name, and whether it includes."""
        for position, entry in enumerate(entries):
            match {"excludePatterns": [], **entry} if isinstance(entry, Mapping) else None:
                case {"name": str(name), "includePatterns": [*include], "excludePatterns": [*omit]}:
                    patterns += include + omit
                    self._owners += [(position, name, True)] * len(include)
                    self._owners += [(position, name, False)] * len(omit)
                case _:
                    raise ConfigError(
                        f'{place(None)}: {entry!r:.200} needs a "name" and a list of '
                        '"includePatterns", and may have a list of "excludePatterns".'
                    )
        check_rule_count(len(patterns), place(None))
        self._patterns = PatternSet([Pattern(p, partial(place, p), whole=True) for p in patterns])

    def of(self, url: str) -> list[str]:
        hits = [self._owners[index] for index in sorted(self._patterns.all(url))]
        excluded = {position for position, _, includes in hits if not includes}
        return list(dict.fromkeys(name for position, name, _ in hits if position not in excluded))


def _compile_collections(text: str, source: str) -> _Collections:
    document = parse_json(text, source)
    entries = document.get("collections") if isinstance(document, dict) else None
    return _Collections(entries, lambda value: place_of(value, text, source))


@dataclass
class CollectionTagger(ParseFilter):
    """Records the names of the collections whose patterns match the whole URL."""

    collections: Sequence[Mapping[str, Any]] | None = None
    file: str | PathLike[str] | None = None
    key: str | None = None
    refresh: float | str | None = None

    def open(self, context: Context) -> None:
        self._key = self.key or COLLECTIONS_KEY(context.settings)
        if self.collections is None:
            file = self.file or COLLECTIONS_FILE(context.settings)
            self._current = context._rule_file(file, _compile_collections, self.refresh)
        else:
            self._current = Rules(_Collections(self.collections, lambda value: "collections"))

    def filter(self, page: Page) -> None:
        if names := self._current.rules.of(page.url):
            page.metadata[self._key] = names
