"""The `Refresh` header, and the `<meta>` that stands for it."""

from __future__ import annotations

import re
from typing import NamedTuple

from scrapy_stormlike.parsing.links import Resolver
from scrapy_stormlike.settings.declare import Source, boolean
from scrapy_stormlike.settings.parsing import PROMPT_REFRESH
from scrapy_stormlike.utils.urls import normalize

_REFRESH = re.compile(
    r"""\s*([\d.]*)\s*[;,\s]\s*(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))""", re.I | re.S | re.A
)


class Refresh(NamedTuple):
    target: str
    is_prompt: bool
    """Whether it is a redirection, rather than a link."""


class RefreshReader:
    def __init__(self, settings: Source) -> None:
        self._enabled = boolean.read(settings.get("METAREFRESH_ENABLED", True))
        self._max_delay = float(settings.get("METAREFRESH_MAXDELAY", PROMPT_REFRESH))

    def read(self, value: str, url: str, resolver: Resolver) -> Refresh | None:
        """None unless it leads away from the page at `url`."""
        match = _REFRESH.match(value) if self._enabled else None
        href = match and (match[2] or match[3] or match[4] or "").strip()
        target = resolver.resolve(href) if href else None
        if not match or target is None or target == normalize(url):
            return None
        return Refresh(target, float(match[1].partition(".")[0] or 0) <= self._max_delay)
