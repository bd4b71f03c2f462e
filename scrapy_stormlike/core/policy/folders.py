"""The folders that seeds stand for, under `STORMLIKE_SCOPE="path"`."""

from __future__ import annotations

import re
from urllib.parse import unquote

from scrapy_stormlike.utils.urls import host_of

_PATH = re.compile(r"[^/]*//[^/?#]*([^?#]*)")
_FILE_NAME = re.compile(r"[^/]*\.[a-z][a-z0-9]{0,4}$", re.I)


def _place(url: str) -> str:
    """Sites move between schemes, and between `www.` and the bare name, with their paths."""
    path = _PATH.match(url)
    return host_of(url).removeprefix("www.") + unquote((path and path[1]) or "/")


def folder_of(seed: str) -> str:
    """`example.org/docs/` for `/docs/`, `/docs` and `/docs/start.html` of that site."""
    folder, _, name = _place(seed).rpartition("/")
    return f"{folder}/{name}/" if name and not _FILE_NAME.match(name) else f"{folder}/"


class Folders(set[str]):
    def hold(self, url: str) -> bool:
        place = _place(url) + "/"
        return any(place[: slash.end()] in self for slash in re.finditer("/", place))
