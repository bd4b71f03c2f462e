"""Robots directives, from `X-Robots-Tag` headers and `<meta>` tags."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from scrapy_stormlike.model import Metadata

_WITH_VALUE = {"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"}
_PREFIX = re.compile(r"\s*([a-z][\w.-]*)\s*:(.*)", re.S)
_KEYS = {"robots.noIndex": "noindex", "robots.noFollow": "nofollow", "robots.noCache": "noarchive"}


def directives(values: Iterable[str], agents: Collection[str]) -> set[str]:
    """What the values ask of us. `name:` addresses the rest of one value to that agent."""
    found = set()
    for value in values:
        for_us = True
        for part in value.lower().split(","):
            if prefixed := _PREFIX.match(part):
                if prefixed[1] in _WITH_VALUE:
                    continue
                for_us, part = prefixed[1] in agents, prefixed[2]
            if for_us:
                found.update(part.replace(";", " ").split())
    return found


def record(found: set[str], metadata: Metadata) -> None:
    for key, directive in _KEYS.items():
        metadata[key] = ["true" if directive in found or "none" in found else "false"]
