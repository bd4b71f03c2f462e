"""WARC files."""

import re
from typing import Any

from scrapy_stormlike.settings.declare import (
    Kind,
    Setting,
    boolean,
    mapping,
    optional,
    positive_duration,
    size,
    strings,
    text,
)

_PREFIX = re.compile(r"\w[\w.-]{0,99}", re.A)
_FIELD_NAME = re.compile(r"[\w.-]+", re.A)


def _info(value: Any) -> dict[str, str]:
    info = {str(name): str(given) for name, given in mapping.read(value).items()}
    for name in info:
        if not _FIELD_NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot be the name of a field")
    return info


WARC_DIR = Setting("WARC_DIR", optional(text), None, "Where WARC files go. Unset, none are kept.")
WARC_PREFIX = Setting(
    "WARC_PREFIX",
    text.where(_PREFIX.fullmatch, "up to 100 ASCII letters, digits, dots, dashes and underscores"),
    "crawl",
    "How the files' names begin.",
)
WARC_MAX_SIZE = Setting(
    "WARC_MAX_SIZE",
    size(1),
    "1GB",
    "A file is closed on reaching this compressed size. Units are powers of 1024.",
)
WARC_MAX_AGE = Setting(
    "WARC_MAX_AGE",
    positive_duration,
    "1d",
    "A file is closed this long after its first record, even if the crawl is idle.",
)
WARC_INFO = Setting(
    "WARC_INFO",
    Kind("dict", 'a dict such as {"operator": "ops@example.org"}', _info),
    {},
    "More fields for the `warcinfo` record that begins each file.",
)
WARC_METADATA_KEYS = Setting(
    "WARC_METADATA_KEYS",
    strings,
    [],
    "Keys of a URL's metadata, as it is at download, to write in a `metadata` record.",
)
WARC_REVISITS = Setting(
    "WARC_REVISITS",
    boolean,
    True,
    "Write a `revisit` record for an unchanged page. Off, every page is fetched and kept in full.",
)
WARC_COOKIES = Setting("WARC_COOKIES", boolean, False, "Keep `Cookie` and `Set-Cookie` headers.")
WARC_REQUEST_BODIES = Setting(
    "WARC_REQUEST_BODIES",
    boolean,
    False,
    "Keep the bodies of requests such as POST, with any passwords that they hold.",
)
