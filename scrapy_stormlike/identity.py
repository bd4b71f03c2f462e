"""Which crawl a process belongs to, and where that is stored."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrapy.utils.conf import closest_scrapy_cfg, get_config

from scrapy_stormlike.settings.crawl import CRAWL, STATUS_URL
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.urls import digest, redact

SQLITE = "sqlite:///"

_NOT_COUNTED = {"seeds", "_job", "_version", "_project", "_spider"}
_SECRET = re.compile(r"pass|pwd|secret|token|key|auth|cookie|credential", re.I)
_LONGEST_VALUE = 60
_LONGEST_NAME = 180


def _plain(value: object) -> object:
    """Stands in for what JSON cannot hold. An object's address would differ in each process."""
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))


def _shown(name: str, value: Any) -> str:
    try:
        text = (
            value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=_plain)
        )
    except (TypeError, ValueError):
        text = str(_plain(value))
    is_secret = _SECRET.search(name) or redact(text) != text
    if is_secret or len(text) > _LONGEST_VALUE or not text.isprintable() or "," in text:
        return f"{name}=#{digest(text)[:10]}"
    return f"{name}={text}"


def crawl_name(settings: Source, spider: str, arguments: Mapping[str, Any]) -> str:
    """Such as `shop/products,country=de`. Names are shown, so secrets in them are hashed."""
    if chosen := CRAWL(settings):
        return chosen
    counted = [_shown(k, v) for k, v in sorted(arguments.items()) if k not in _NOT_COUNTED]
    name = ",".join([f"{settings.get('BOT_NAME')}/{spider}", *counted])
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}#{digest(name)[:10]}"


def data_folder() -> Path:
    """Beside scrapy.cfg. Without one, as under Scrapyd, it is in the working directory."""
    if not (config := closest_scrapy_cfg()):
        return Path(".scrapy", "stormlike").absolute()
    chosen = get_config().get("datadir", "default", fallback=None)
    return Path(chosen or Path(config).parent / ".scrapy", "stormlike").absolute()


def status_url(settings: Source) -> str:
    return STATUS_URL(settings) or f"{SQLITE}{data_folder() / 'status.db'}"
