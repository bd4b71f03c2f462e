"""Logging in."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from scrapy_stormlike.settings.declare import Kind, Setting, mapping, optional
from scrapy_stormlike.utils.urls import normalize

_LOGIN = re.compile(r"(?:log|sign)[-_]?[io]n", re.I)


@dataclass(frozen=True)
class Login:
    url: str
    fields: dict[str, str] = field(repr=False)
    success: str

    def is_page(self, url: str) -> bool:
        ours, other = urlsplit(self.url), urlsplit(url)
        is_there = (ours.netloc, ours.path.rstrip("/")) == (other.netloc, other.path.rstrip("/"))
        # Where the query leads back to differs from page to page.
        needed = {pair for pair in parse_qsl(ours.query) if "/" not in pair[1]}
        return is_there and needed <= set(parse_qsl(other.query))

    @property
    def has_own_page(self) -> bool:
        """Otherwise the form may be on a page that is worth crawling, such as the home page."""
        return bool(_LOGIN.search(self.url.split("/", 3)[3]))


def _login(value: Any) -> Login | None:
    if not (given := mapping.read(value)):
        return None
    if set(given) != {"url", "fields", "success"}:
        raise ValueError("the keys are url, fields and success")
    if (url := normalize(str(given["url"]))) is None:
        raise ValueError("url is not a web URL")
    fields, success = given["fields"], given["success"]
    if not isinstance(fields, Mapping) or not fields or None in fields.values():
        raise ValueError("fields is not a dict of names and values")
    if not isinstance(success, str) or not success.strip():
        raise ValueError("success is not a text")
    return Login(url, {str(name): str(text) for name, text in fields.items()}, success.strip())


LOGIN = Setting(
    "LOGIN",
    optional(
        Kind("dict", '{"url": ..., "fields": {"user": ..., ...}, "success": "Log out"}', _login)
    ),
    None,
    "`StormSpider`'s form login: the `url` of the page with the form, the `fields` to fill in, and "
    "a text that shows `success`.",
    secret=True,
)
