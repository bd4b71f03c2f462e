"""What the SQL and Redis stores share in putting rows into plain ASCII."""

from __future__ import annotations

import json
from collections.abc import Sequence
from json.encoder import encode_basestring_ascii
from secrets import randbits
from typing import Any

import orjson

from scrapy_stormlike.model import Metadata, UrlRecord

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decoder = json.JSONDecoder()


def decode(text: str) -> Any:
    """As `json.loads`, without its costly search for white space."""
    return _decoder.raw_decode(text)[0]


def escape(text: str) -> str:
    """`text` as in a JSON string, since servers refuse NUL and lone surrogates."""
    return encode_basestring_ascii(text)[1:-1]


def unescape(text: str) -> str:
    return str(decode(f'"{text}"')) if "\\" in text else text


def encode_metadata(rows: Sequence[UrlRecord]) -> list[str]:
    """Each row's metadata as JSON. The links of a page often share one dict."""
    shared = {id(row.metadata): row.metadata for row in rows}
    encoded = {address: _encode_texts(value) for address, value in shared.items()}
    return [encoded[id(row.metadata)] for row in rows]


def _encode_texts(metadata: Metadata) -> str:
    """orjson is much faster, but does not escape what is not ASCII."""
    try:
        data = orjson.dumps(metadata)
    except orjson.JSONEncodeError:
        return encode(metadata)
    return data.decode() if data.isascii() else encode(metadata)


def new_version() -> int:
    """Random, so that what was deleted and stored again does not pass for unchanged."""
    return randbits(47)
