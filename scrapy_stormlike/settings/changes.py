"""What changed."""

import re
from typing import Any
from urllib.request import url2pathname

from scrapy_stormlike.settings.declare import Kind, Setting, optional, strings, text


def _local_file(value: Any) -> str:
    path = text.read(value)
    if path.startswith("file://"):
        return url2pathname(path.removeprefix("file://"))
    if path in {"-", "stdout:"} or re.match(r"\w{2,}://", path):
        raise ValueError("only a local file can be appended to safely")
    return path


ITEM_KEY = Setting(
    "ITEM_KEY",
    strings,
    [],
    "The field or fields that identify an item across runs. Turns on [what changed](changes.md).",
)
CHANGES_FEED = Setting(
    "CHANGES_FEED",
    optional(Kind("path", 'a path such as "changes/%(name)s-%(time)s.jsonl"', _local_file)),
    None,
    "The JSON Lines file to which new, changed and gone items are appended.",
)
