"""Elasticsearch, OpenSearch and Solr connections."""

import re
from pathlib import Path
from typing import Any

from scrapy_stormlike.settings.declare import (
    Kind,
    Setting,
    boolean,
    duration,
    from_json,
    optional,
    text,
)


def _file(value: Any) -> str:
    if not Path(path := text.read(value)).is_file():
        raise ValueError("no such file")
    return path


def _api_key(value: Any) -> str:
    key = text.read(value).strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError
    return key


def _fingerprint(value: Any) -> str:
    digits = text.read(value).rpartition("=")[2].strip().replace(":", "").lower()
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ValueError
    return digits


def _region(value: Any) -> str:
    if not re.fullmatch("[a-z]+(-[a-z]+)+-[0-9]+", region := text.read(value).strip()):
        raise ValueError
    return region


def _client(value: Any) -> Any:
    if not (isinstance(value, str) or callable(value) or hasattr(value, "transport")):
        raise TypeError
    return value


def _queries(value: Any) -> list[dict[str, Any]]:
    value = from_json(value)
    return [
        query if isinstance(query, dict) else {"query_string": {"query": text.read(query)}}
        for query in (value if isinstance(value, list | tuple) else [value])
        if query != ""
    ]


_PEM = optional(Kind("file", "the path of a PEM file", _file))
_SHORT = duration.where(lambda seconds: 0 < seconds <= 3600, 'a duration above 0, up to "1h"')

SERVER_TIMEOUT = Setting(
    "SERVER_TIMEOUT", _SHORT, "1m", "How long to wait for a search server's answer."
)
SERVER_CLOCK_MARGIN = Setting(
    "SERVER_CLOCK_MARGIN",
    _SHORT,
    "250ms",
    "The extra wait before a host passes between workers, with status on a search server. It "
    "must exceed two round trips plus the skew between the server's nodes.",
)
SERVER_CA_FILE = Setting(
    "SERVER_CA_FILE", _PEM, None, "The authority that signed a search server's certificate."
)
SERVER_CERT_FILE = Setting(
    "SERVER_CERT_FILE", _PEM, None, "The client certificate shown to a search server."
)
SERVER_KEY_FILE = Setting(
    "SERVER_KEY_FILE", _PEM, None, "That certificate's key, if it is not in the same file."
)
SERVER_VERIFY_TLS = Setting(
    "SERVER_VERIFY_TLS", boolean, True, "Check a search server's certificate."
)
ELASTICSEARCH_API_KEY = Setting(
    "ELASTICSEARCH_API_KEY",
    optional(Kind("text", "the encoded key, or `id:key`", _api_key)),
    None,
    "The API key, encoded or as `id:key`, for Elasticsearch URLs that name no user.",
    secret=True,
)
ELASTICSEARCH_AWS_REGION = Setting(
    "ELASTICSEARCH_AWS_REGION",
    optional(Kind("text", 'a region, such as "eu-west-1"', _region)),
    None,
    "The region of an Amazon OpenSearch Service domain. Requests to URLs that name no user are "
    "signed for it, with the usual AWS credentials.",
)
ELASTICSEARCH_CA_FINGERPRINT = Setting(
    "ELASTICSEARCH_CA_FINGERPRINT",
    optional(Kind("text", "a SHA-256 fingerprint of 64 hex digits", _fingerprint)),
    None,
    "The SHA-256 fingerprint that Elasticsearch prints at its first start. It is trusted in "
    "place of `SERVER_CA_FILE`.",
)
ELASTICSEARCH_CLOUD_ID = Setting(
    "ELASTICSEARCH_CLOUD_ID",
    optional(text),
    None,
    "The Elastic Cloud deployment for URLs that name no host: `elasticsearch+https:///NAME`.",
)
ELASTICSEARCH_CLIENT = Setting(
    "ELASTICSEARCH_CLIENT",
    optional(Kind("function", "a function that returns a client, or its import path", _client)),
    None,
    "A function, or its import path, that returns your own `elasticsearch.Elasticsearch`. It "
    "serves the URLs that name no host.",
    secret=True,
)
ELASTICSEARCH_COMPRESS = Setting(
    "ELASTICSEARCH_COMPRESS", boolean, False, "Compress requests to Elasticsearch with gzip."
)
ELASTICSEARCH_FILTER_QUERY = Setting(
    "ELASTICSEARCH_FILTER_QUERY",
    Kind("query", "a query string, a query as a dict, or a list of them", _queries),
    [],
    "With status in Elasticsearch, this worker fetches only the URLs that match, such as "
    "`-status:ERROR`. The fields are `url`, `host`, `status` and `metadata` (as `key=value`).",
)
