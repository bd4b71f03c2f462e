"""How a setting is declared, and the readers that turn what users write into values."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Generic, Protocol, TypeVar

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.utils.urls import redact

PREFIX = "STORMLIKE_"
NEVER = math.inf

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Source(Protocol):
    """Scrapy's settings, or a plain dict."""

    def get(self, name: str, default: Any = None, /) -> Any: ...


@dataclass(frozen=True)
class Kind(Generic[T_co]):
    """A type of value. `read` also takes the text form that `-s` gives, and raises ValueError."""

    name: str
    hint: str
    read: Callable[[Any], T_co]

    def where(self, test: Callable[[T_co], object], hint: str) -> Kind[T_co]:
        """The values of this kind that pass `test`."""

        def read(value: Any) -> T_co:
            if not test(result := self.read(value)):
                raise ValueError
            return result

        return Kind(self.name, hint, read)


@dataclass(frozen=True)
class Setting(Generic[T_co]):
    """One setting. Call it with Scrapy's settings to get its checked value."""

    name: str
    kind: Kind[T_co]
    default: Any
    meaning: str
    storm_default: Any = None
    """The default for `StormSpider`, where it differs."""
    secret: bool = False

    @property
    def full_name(self) -> str:
        return PREFIX + self.name

    def __call__(self, settings: Source) -> T_co:
        value = settings.get(self.full_name)
        try:
            return self.kind.read(self.default if value is None else value)
        except (TypeError, ValueError) as error:
            shown = "(hidden)" if self.secret else redact(repr(value))[:200]
            reason = f" ({error})" if isinstance(error, ValueError) and error.args else ""
            raise ConfigError(
                f"{self.full_name} = {shown} is not valid{reason}. Use {self.kind.hint}."
            ) from None


_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)")
_SIZE = re.compile(r"(-?\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?")
_BOOLEANS = dict.fromkeys(["true", "1", "yes", "on"], True) | dict.fromkeys(
    ["false", "0", "no", "off"], False
)
_CENTURY = 100 * 365 * 86400


def _duration(value: Any) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
        seconds = float(value)
    elif (text := str(value).strip().lower()) == "never":
        return NEVER
    elif (match := _DURATION.fullmatch(text)) and match[2] in _UNITS:
        seconds = float(match[1]) * _UNITS[match[2]]
    else:
        raise ValueError
    return NEVER if seconds > _CENTURY else seconds


def _boolean(value: Any) -> bool:
    if (answer := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise ValueError
    return answer


def _text(value: Any) -> str:
    if not isinstance(value, str) and not hasattr(value, "__fspath__"):
        raise TypeError
    return str(value)


def from_json(value: Any) -> Any:
    """Decode a list or dict given through `-s`, and leave all else alone."""
    if isinstance(value, str) and value.lstrip()[:1] in {"[", "{"}:
        try:
            return json.loads(value)
        except RecursionError:
            raise ValueError("nested too deeply") from None
    return value


def _strings(value: Any) -> list[str]:
    try:
        value = from_json(value)
    except ValueError:
        # A CSS selector or a pattern may start with a bracket too.
        if value.lstrip().startswith('["'):
            raise
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    if isinstance(value, list | tuple | set | frozenset):
        return [_text(part) for part in value]
    return [_text(value)]


def _mapping(value: Any) -> dict[str, Any]:
    value = from_json(value)
    if not isinstance(value, Mapping):
        raise TypeError
    return dict(value)


duration = Kind("duration", 'seconds, or text such as "90s", "2h", "1d" or "never"', _duration)
positive_duration = duration.where(bool, 'seconds above 0, or text such as "10m", "1d" or "never"')
boolean = Kind("bool", "True or False", _boolean)
text = Kind("text", "a string", _text)
strings = Kind("list", "a list of strings, or one string with commas", _strings)
mapping = Kind("dict", "a dict, or a JSON object", _mapping)


def integer(minimum: int = 0) -> Kind[int]:
    def read(value: Any) -> int:
        if not re.fullmatch(r"-?\d+", str(value).strip()) or int(value) < minimum:
            raise ValueError
        return int(value)

    return Kind("int", f"a whole number, {minimum} or more", read)


def size(minimum: int = 0) -> Kind[int]:
    """Bytes. Units are powers of 1024, and a `minimum` of -1 allows that for no limit."""

    def read(value: Any) -> int:
        if not (match := _SIZE.fullmatch(str(value).strip().lower())):
            raise ValueError
        count = Fraction(match[1]) * 1024 ** " kmgt".index(match[2] or " ")
        if count < minimum or (count.denominator > 1 and not match[2]):
            raise ValueError
        return int(count)

    least = "or -1 for no limit" if minimum < 0 else f"at least {minimum:,} bytes"
    return Kind("size", f'a number of bytes or text such as "500KB" or "10MB", {least}', read)


def number(minimum: float = 0, maximum: float = math.inf) -> Kind[float]:
    def read(value: Any) -> float:
        if not minimum <= float(value) <= maximum:
            raise ValueError
        return float(value)

    limits = f"{minimum} or more" if maximum == math.inf else f"from {minimum} to {maximum}"
    return Kind("number", f"a number, {limits}", read)


def choice(*options: str) -> Kind[str]:
    def read(value: Any) -> str:
        if (option := str(value).strip().lower()) not in options:
            raise ValueError
        return option

    return Kind(" / ".join(options), "one of " + ", ".join(map(repr, options)), read)


def optional(kind: Kind[T]) -> Kind[T | None]:
    """`kind`, or None. The empty text is None too, so that `-s NAME=` turns a thing off."""
    return Kind(kind.name, kind.hint, lambda v: None if v is None or v == "" else kind.read(v))
