"""Filtering and rewriting URLs by regular expressions."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters.base import Context, Rules, check_rule_count
from scrapy_stormlike.filters.matching import Pattern, PatternSet
from scrapy_stormlike.model import Metadata
from scrapy_stormlike.urlfilters.base import Rejection, URLFilter, Verdict

logger = logging.getLogger(__name__)

MAX_REWRITTEN_LENGTH = 65_536


@dataclass
class RegexFilter(URLFilter):
    """`+pattern` keeps and `-pattern` rejects. The first one found decides, and none rejects."""

    rules: Sequence[str] | None = None
    file: str | PathLike[str] = "default-regex-filters.txt"
    refresh: float | str | None = None

    checks_stored = True

    def open(self, context: Context) -> None:
        if self.rules is None:
            self._current = context._rule_file(self.file, self._compile_file, self.refresh)
        else:
            self._current = Rules(self._compile(_numbered(self.rules)))

    def _compile_file(self, text: str, source: str) -> tuple[PatternSet, list[Rejection | None]]:
        check_rule_count(len(re.findall(r"(?m)^[+-]", text)), source)
        lines = enumerate(text.split("\n"), 1)
        return self._compile(((f"{source}, line {n}", line) for n, line in lines), source)

    def _compile(
        self, lines: Iterable[tuple[str, str]], source: str = ""
    ) -> tuple[PatternSet, list[Rejection | None]]:
        patterns, rejections = [], []
        can_keep = False
        for place, line in lines:
            if not isinstance(line, str):
                raise ConfigError(f"{place}: {line!r:.200} is no rule. Use a string.")
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            if line.startswith(" "):
                logger.warning("%s starts with a space, so it is skipped", place)
                continue
            if line[0] not in "+-":
                raise ConfigError(f"{place}: {line!r:.200} is no rule. Start it with +, - or #.")
            rule = _trimmed(line)
            patterns.append(pattern := Pattern(rule[1:], place))
            rejections.append(self.reject(rule) if rule[0] == "-" else None)
            if can_keep:
                continue
            if rule[0] == "+":
                can_keep = self.reject(f"-{rule[1:]}") not in rejections and not _needs_space(rule)
            elif pattern.matches_all("http://", "https://"):
                raise ConfigError(
                    f"{place}: {line!r:.200} rejects every URL, as no + rule comes before it. "
                    "The first rule that is found decides."
                )
        if not can_keep:
            where = f"{source} has" if source else "The rules have"
            raise ConfigError(
                f"{where} no + rule that can match, so every URL would be rejected. To keep what "
                "no other rule rejects, end with the line: +."
            )
        return PatternSet(patterns), rejections

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        patterns, rejections = self._current.rules
        index = patterns.first(url)
        return self.reject("no rule matched") if index is None else rejections[index] or url


def _trimmed(line: str) -> str:
    """Without stray white space at its end, with which a rule would match no URL."""
    rule = line.rstrip()
    is_meant = len(rule) == 1 or rule.endswith(("|", "\\"))
    return line if is_meant else rule


def _needs_space(rule: str) -> bool:
    """Whether it matches only white space, which no URL has."""
    return rule[-1].isspace() and "|" not in rule


_Rewrites = tuple[PatternSet, list[Callable[[str], str]]]


@dataclass
class RegexNormalizer(URLFilter):
    """Rewrites by `(pattern, substitution)` rules, each on the result of the one before."""

    rules: Sequence[Sequence[str] | Mapping[str, str]] | None = None
    file: str | PathLike[str] = "default-regex-normalizers.xml"
    refresh: float | str | None = None

    def open(self, context: Context) -> None:
        if self.rules is None:
            self._current = context._rule_file(self.file, _compile_xml, self.refresh)
        else:
            rules = [(place, *_pair(rule, place)) for place, rule in _numbered(self.rules)]
            self._current = Rules(_compile_rewrites(rules))

    @property
    def _rewrites(self) -> bool:
        return bool(self._current.rules[1])

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        patterns, replacers = self._current.rules
        index = patterns.first(url) if replacers else None
        while index is not None:
            url = replacers[index](url)
            if len(url) > MAX_REWRITTEN_LENGTH:
                return self.reject("too long")
            index = patterns.first(url, index + 1)
        return url or self.reject("nothing left")


def _numbered(rules: Any) -> list[tuple[str, Any]]:
    if not isinstance(rules, list | tuple):
        raise ConfigError(f"The rules {rules!r:.200} are not a list. Name a file with file=.")
    check_rule_count(len(rules), "The list")
    return [(f"rule {number}", rule) for number, rule in enumerate(rules, 1)]


def _pair(rule: Any, place: str) -> tuple[str, str]:
    match rule:
        case {"pattern": pattern} if isinstance(rule.get("substitution"), str | None):
            return pattern, rule.get("substitution") or ""
        case [pattern, str(substitution)]:
            return pattern, substitution
    raise ConfigError(f"{place}: {rule!r:.200} is no rule. Give a pattern and a substitution.")


def _compile_rewrites(rules: Iterable[tuple[str, str, str]]) -> _Rewrites:
    patterns, replacers = [], []
    for place, source, substitution in rules:
        if re.search(r"\\[1-9]", substitution):
            logger.warning("%s: in a substitution, \\1 is the digit and $1 is the group", place)
        patterns.append(Pattern(source, place))
        replacers.append(patterns[-1].replacer(substitution))
    return PatternSet(patterns), replacers


def _compile_xml(text: str, source: str) -> _Rewrites:
    from lxml import etree

    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, remove_comments=True)
    try:
        root = etree.fromstring(text.strip().encode(), parser)
    except etree.XMLSyntaxError as error:
        raise ConfigError(f"{source}: {error.msg}. Mend the XML; write & as &amp;.") from None
    if root.tag != "regex-normalize":
        raise ConfigError(f"{source}: the root is <{root.tag}>. Use <regex-normalize>.")
    check_rule_count(len(root), source)
    rules = []
    for rule in root.iterchildren(etree.Element):
        place = f"{source}, line {rule.sourceline}"
        pattern, substitution = rule.findtext("pattern"), rule.findtext("substitution")
        if pattern and substitution is not None:
            rules.append((place, pattern, substitution))
        else:
            logger.warning("%s: a rule without <pattern> or <substitution> is skipped", place)
    return _compile_rewrites(rules)
