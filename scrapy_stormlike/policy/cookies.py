"""StormCrawler's cookies: Set-Cookie values that travel in metadata, without a jar."""

from __future__ import annotations

import re
from dataclasses import dataclass
from email.utils import formatdate
from http.cookiejar import http2time  # type: ignore[attr-defined]
from urllib.parse import urlsplit

from scrapy_stormlike.credentials import is_header
from scrapy_stormlike.urls import domain_of

_MOST = 50
_LONGEST = 4096


@dataclass(slots=True)
class Cookie:
    text: str
    pair: str
    attributes: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Cookie | None:
        pair, *rest = text.split(";")
        if "=" not in pair or len(text) > _LONGEST or not is_header("Cookie", text):
            return None
        parts = (part.partition("=") for part in rest)
        return cls(text, pair.strip(), {k.strip().lower(): v.strip() for k, _, v in parts})

    @property
    def name(self) -> str:
        return self.pair.partition("=")[0].strip()

    @property
    def domain(self) -> str:
        return self.attributes.get("domain", "").lstrip(".").lower()

    def belongs_to(self, host: str) -> bool:
        if not self.domain:
            return self.attributes.get("host") == host
        within_site = len(self.domain) >= len(domain_of(host, private=True))
        return host == self.domain or (host.endswith("." + self.domain) and within_site)

    def expired(self, now: float) -> bool:
        expires = http2time(self.attributes.get("expires", ""))
        return expires is not None and expires <= now

    def add(self, name: str, value: str) -> None:
        self.text += f"; {name}={value}"
        self.attributes[name.lower()] = value


def bind(values: list[str], host: str, now: float) -> list[Cookie]:
    """The cookies, each tied to a host and a date so that it can safely be passed on."""
    cookies = [cookie for value in values if (cookie := Cookie.parse(value))]
    for cookie in cookies:
        if re.fullmatch(r"-?\d{1,10}", age := cookie.attributes.pop("max-age", "")):
            cookie.text = re.sub(r";\s*(max-age|expires)\s*=[^;]*", "", cookie.text, flags=re.I)
            cookie.add("Expires", formatdate(max(0, now + int(age)), usegmt=True))
        if not cookie.domain and "host" not in cookie.attributes:
            cookie.add("Host", host)
    return cookies


def merge(held: list[str], received: list[str], host: str, now: float) -> list[str]:
    """The cookies to keep after `host` has set `received`."""
    own = [cookie for cookie in bind(received, host, now) if cookie.belongs_to(host)]
    latest = {
        (c.name, c.domain or c.attributes["host"], c.attributes.get("path", "/")): c
        for c in bind(held, host, now) + own
    }
    return [cookie.text for cookie in latest.values() if not cookie.expired(now)][-_MOST:]


def to_send(cookies: list[Cookie], url: str, now: float) -> list[Cookie]:
    parts = urlsplit(url)
    return [
        cookie
        for cookie in cookies
        if cookie.belongs_to(parts.hostname or "")
        and f"{parts.path}/".startswith(cookie.attributes.get("path", "").rstrip("/") + "/")
        and (parts.scheme == "https" or "secure" not in cookie.attributes)
        and not cookie.expired(now)
    ]
