"""JSON files, with errors that name the line."""

from __future__ import annotations

import json
import re
from typing import Any

from scrapy_stormlike.errors import ConfigError


def parse_json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{source}, line {error.lineno}, column {error.colno}: {error.msg}. Use strict JSON: "
            "no comments, no trailing commas, and backslashes doubled."
        ) from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{source} is nested too deeply, or holds too long a number.") from None


def place_of(value: object, text: str, source: str, occurrence: int = 0) -> str:
    """`source`, with the line on which the JSON `text` holds `value` where that can be told."""
    if not isinstance(value, str):
        return source
    found = list(re.finditer(re.escape(json.dumps(value, ensure_ascii=False)), text))
    if occurrence >= len(found):
        return source
    line = text.count("\n", 0, found[occurrence].start()) + 1
    return f"{source}, line {line}"
