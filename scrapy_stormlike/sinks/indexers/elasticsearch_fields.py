"""Fields whose names Elasticsearch does not take. They are set aside, as JSON and as text."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from typing import Any

from scrapy_stormlike.sinks.indexers.base import MARK_FIELD, Fields
from scrapy_stormlike.sinks.indexers.text import strings_in

_JSON_FIELD = "stormlike_json"
_OTHER_TEXT = "stormlike_text"
ASIDE_PROPERTIES = {_JSON_FIELD: {"type": "text", "index": False}, _OTHER_TEXT: {"type": "text"}}
RESERVED = frozenset(
    {"_id", "_index", "_routing", "_seq_no", "_source", "_version", "_version_type"}
    | {MARK_FIELD, *ASIDE_PROPERTIES}
)
_IS_OBJECT = re.compile(r"object mapping for \[(.+?)\] tried to parse")
_MAPPING_ERRORS = {
    "document_parsing_exception",
    "illegal_argument_exception",
    "mapper_exception",
    "mapper_parsing_exception",
}


def to_source(fields: Fields, aside: Collection[str]) -> Fields:
    source = {name: value for name, value in fields.items() if name not in aside}
    if rest := {name: value for name, value in fields.items() if name in aside}:
        source |= {_JSON_FIELD: json.dumps(rest), _OTHER_TEXT: strings_in(rest)}
    return source


def from_hit(hit: dict[str, Any]) -> Fields:
    """A document's fields, from its source and from those that the index stores apart."""
    stored = hit.get("fields", {})
    fields = {name: values[0] if len(values) == 1 else values for name, values in stored.items()}
    fields |= hit.get("_source", {})
    rest: Fields = json.loads(fields.get(_JSON_FIELD, "{}"))
    return {name: value for name, value in fields.items() if name not in RESERVED} | rest


def suspects(fields: Fields, error: dict[str, Any]) -> set[str]:
    """The fields whose names may have caused this error."""
    if error.get("type") not in _MAPPING_ERRORS or "header" in error:
        return set()
    names = {name for name, value in fields.items() if name[:1] == "_" or _is_odd({name: value})}
    # An earlier document's `shop.name` has made an object of `shop`.
    if clash := _IS_OBJECT.search(error.get("reason") or ""):
        names |= {clash[1].partition(".")[0]} & fields.keys()
    return names


def _is_odd(value: Any) -> bool:
    if isinstance(value, dict):
        return any("." in key or not key.strip() or _is_odd(part) for key, part in value.items())
    return isinstance(value, list) and any(map(_is_odd, value))
