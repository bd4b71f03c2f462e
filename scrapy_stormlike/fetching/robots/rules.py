"""Reading robots.txt: its lines, and the groups that they form."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from scrapy_stormlike.core.policy.agents import addresses
from scrapy_stormlike.fetching.robots.paths import PathRules

_SPELLINGS = {
    "agent": r"use[rg][- ]?agent",
    "allow": r"allow",
    "disallow": r"d[ie]s{1,2}al{1,2}[oa]w|diasllow",
    "delay": r"crawl[- ]?delay",
    "sitemap": r"site-?maps?",
}
_DIRECTIVE = re.compile(
    "[ \t]*(?:{})(?:[ \t]*:|[ \t]|$)".format(
        "|".join(f"(?P<{field}>{pattern})" for field, pattern in _SPELLINGS.items())
    ).encode(),
    re.I,
)
_BARE_SITEMAP = re.compile(rb"\s*+(?=.*sitemap)(https?://[!-~]+)\s*", re.I)
_BROKEN_BOM = re.compile(rb"\A\xef(?:\xbb\xbf?)?")
_PRINTABLE = bytes(range(0x20, 0x7F))
_AGENTS_REMEMBERED = 8


class Line(NamedTuple):
    number: int
    field: str
    value: str

    def __str__(self) -> str:
        return f"line {self.number}: {self.field.capitalize()}: {self.value}"


class Rules:
    """What a robots.txt asks of one crawler."""

    __slots__ = ("_paths", "crawl_delay")

    def __init__(self, lines: list[Line], crawl_delay: float | None) -> None:
        self._paths: PathRules[Line] = PathRules()
        for line in lines:
            self._paths.add(line.value, line.field == "allow", line)
        self.crawl_delay = crawl_delay

    def allowed(self, url: str) -> bool:
        line = self._paths.match(url)
        return line is None or line.field == "allow"

    def deciding_line(self, url: str) -> Line | None:
        """The rule that allows or forbids `url`. None if no rule matches it."""
        return self._paths.match(url)


class RobotsFile:
    """One robots.txt. Only the groups that are asked about are kept parsed."""

    __slots__ = ("_agents", "_body", "_rules", "_sitemaps")

    def __init__(self, body: bytes) -> None:
        if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            body = body.decode("utf-16", "replace").encode()
        self._body = _BROKEN_BOM.sub(b"", body)
        self._rules: dict[tuple[str, ...], Rules] = {}
        lines = [line for line in self._lines() if line.field in {"agent", "sitemap"}]
        self._agents = {line.value for line in lines if line.field == "agent"}
        self._sitemaps = [line.value for line in lines if line.field == "sitemap"]

    def sitemaps(self) -> list[str]:
        """The distinct Sitemap values, which may be relative."""
        return list(dict.fromkeys(filter(None, self._sitemaps)))

    def rules(self, names: tuple[str, ...]) -> Rules:
        """The merged groups for these lower-case names, or else those for `*`."""
        if names not in self._rules:
            # All the names without a group, as with a rotating User-Agent, share one reading.
            if names and not any(addresses(agent, names) for agent in self._agents):
                rules = self.rules(())
            else:
                rules = self._select(names or None) or Rules([], crawl_delay=None)
            if len(self._rules) >= _AGENTS_REMEMBERED:
                self._rules = {key: kept for key, kept in self._rules.items() if not key}
            self._rules[names] = rules
        return self._rules[names]

    def _select(self, names: tuple[str, ...] | None) -> Rules | None:
        lines: list[Line] = []
        delays: list[float] = []
        found = ours = delay_is_ours = False
        previous = ""
        in_rules = False
        for line in self._lines():
            if line.field == "agent":
                named = addresses(line.value, names) if names is not None else _is_star(line.value)
                # Only a rule ends a group, but a delay belongs to the names right above it.
                ours = named or (ours and not in_rules)
                delay_is_ours = named or (delay_is_ours and previous == "agent")
                found, in_rules = found or named, False
            elif line.field == "delay":
                if delay_is_ours and (delay := _seconds(line.value)) is not None:
                    delays.append(delay)
            elif line.field == "sitemap":
                continue
            else:
                in_rules = True
                if ours and line.value:
                    lines.append(line)
            previous = line.field
        return Rules(lines, max(delays, default=None)) if found else None

    def _lines(self) -> Iterator[Line]:
        for number, text in enumerate(self._body.splitlines(), 1):
            text = text.partition(b"#")[0]
            if match := _DIRECTIVE.match(text):
                value = quote(text[match.end() :].strip(), _PRINTABLE)
                yield Line(number, str(match.lastgroup), value)
            elif match := _BARE_SITEMAP.fullmatch(text):
                yield Line(number, "sitemap", match[1].decode())


def _is_star(value: str) -> bool:
    return value.partition(" ")[0] == "*"


def _seconds(value: str) -> float | None:
    try:
        seconds = float(value.replace(",", "."))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None
