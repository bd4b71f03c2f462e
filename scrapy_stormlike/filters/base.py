"""The root of all filters, and the rule files that they read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings import resources
from scrapy_stormlike.settings.declare import Kind, Source
from scrapy_stormlike.settings.filters import RULES_REFRESH, refresh_interval
from scrapy_stormlike.utils.urls import digest, redact

MAX_RULES = 100_000

T = TypeVar("T")


@dataclass(eq=False)
class Rules(Generic[T]):
    """A filter's compiled rules."""

    rules: T


class RuleFile(Rules[T]):
    """Rules that can be read again."""

    def __init__(
        self, name: str, location: str, text: str, compile_: Callable[[str, str], T], refresh: Any
    ) -> None:
        self.name = name
        self.location = location
        self.refresh = checked(refresh_interval, "refresh", refresh)
        self.standing_in = False
        """Whether the rules are still those of a local file, and not yet those of `location`."""
        self._compile = compile_
        self._text = text
        self.digest = digest(text)
        self.generation = 0
        self.rules = compile_(text, redact(location))

    def follow(self, location: str, refresh: Any) -> None:
        """From now on, take the rules from elsewhere."""
        self.refresh = checked(refresh_interval, "refresh", refresh)
        self.location, self.standing_in = location, True

    def update(self, text: str) -> bool:
        """Whether the rules changed. Bad ones raise ConfigError, and the old ones stay.

        One assignment swaps them, so any thread may call this.
        """
        if text == self._text:
            return False
        if not text.strip():
            # Most likely an editor or an upload is halfway through.
            raise ConfigError(f"{redact(self.location)} is empty.")
        self.rules = self._compile(text, redact(self.location))
        self._text, self.standing_in = text, False
        self.digest = digest(text)
        self.generation += 1
        return True


def check_rule_count(count: int, source: str) -> None:
    """Call it before compiling, which for so many would take minutes."""
    if count > MAX_RULES:
        raise ConfigError(f"{source} has {count:,} rules. The limit is {MAX_RULES:,}.")


def checked(kind: Kind[T], name: str, value: Any) -> T:
    """A filter's argument, read as a setting of that kind would be."""
    try:
        return kind.read(value)
    except (TypeError, ValueError):
        raise ConfigError(f"{name} = {value!r:.200} is not valid. Use {kind.hint}.") from None


@dataclass
class Context:
    """What a filter can use while it is being opened. Only `settings` is for users' filters."""

    settings: Source
    _read_url: Callable[[str], str] | None = None
    _robots: Callable[[str], bool | None] | None = None
    """Gives the function that tells whether cached robots.txt rules allow a URL."""
    _chain_file: str | None = None
    _rule_files: list[RuleFile[Any]] = field(default_factory=list)

    def _rule_file(
        self, name: object, compile_: Callable[[str, str], T], refresh: float | str | None
    ) -> Rules[T]:
        """Rules from a file or URL. `compile_` gets the text and a name for its errors."""
        location = str(name)
        if "://" not in location:
            location = resources.locate(location, self.settings, near=self._chain_file)
            text = resources.read_text(location)
        elif self._read_url is None:
            raise ConfigError(f"Rules cannot be read from {redact(location)} here.")
        else:
            text = self._read_url(location)
        if refresh is None:
            refresh = RULES_REFRESH(self.settings)
        file = RuleFile(str(name), location, text, compile_, refresh)
        self._rule_files.append(file)
        return file


class Filter:
    name = ""
    """The label in stats and causes. Unset, it is the name of the class."""

    def open(self, context: Context) -> None:
        """Get ready, before the crawl. `context.settings` holds the crawl's settings.

        Scrapy copies its settings, so what cannot be copied belongs here, not in `__init__`.
        """
