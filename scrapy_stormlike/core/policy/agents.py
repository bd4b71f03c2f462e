"""The names that a crawler answers to."""

import re
from functools import lru_cache

_TOKEN = re.compile(r"[\w-]+", re.A)
_LETTERS = re.compile(r"[a-z_-]+")
_COMPATIBLE = re.compile(r"\bcompatible[;,] *([\w-]+)", re.A)
_PRODUCT = re.compile(r"(?:^|[ (;])([a-z][\w-]*)/\d", re.A)
_BROWSER_PARTS = frozenset(
    "mozilla applewebkit gecko chrome safari firefox version mobile".split()  # noqa: SIM905
)


@lru_cache(maxsize=1000)
def agent_names(user_agent: str) -> tuple[str, ...]:
    """The lower-case product tokens of a User-Agent header, or of names with commas between."""
    agent = user_agent.strip().lower()
    names = tuple(name.strip() for name in agent.split(","))
    if all(map(_TOKEN.fullmatch, names)):
        return names
    if agent.startswith("mozilla/"):
        # A crawler in a browser's clothes names itself further on.
        found = _COMPATIBLE.findall(agent) + _PRODUCT.findall(agent)
        if own := tuple(dict.fromkeys(name for name in found if name not in _BROWSER_PARTS)):
            return own
    match = _TOKEN.match(agent)
    return (match[0],) if match else ()


def addresses(value: str, names: tuple[str, ...]) -> bool:
    """Whether a User-agent line's value is one of `names`, whatever version follows it."""
    value = value.lower()
    return any(
        (match := pattern.match(value)) and match[0] in names for pattern in (_TOKEN, _LETTERS)
    )
