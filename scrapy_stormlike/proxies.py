"""Proxies and their rotation."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from scrapy_stormlike.credentials import basic
from scrapy_stormlike.errors import ConfigError

_PORTS = {"http": 8080, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Proxy:
    url: str
    """Without credentials."""
    authorization: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Proxy:
        """Read `scheme://[user:password@]host:port`. Errors never show the password."""
        try:
            parts = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
            port = parts.port
        except ValueError:
            raise ValueError("bad host or port; percent-encode / ? # in a password") from None
        scheme = "socks5" if parts.scheme == "socks" else parts.scheme
        if scheme not in _PORTS:
            raise ValueError("the scheme is not http, https or socks5")
        host = parts.hostname
        if not host or " " in host or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError("not just a host and a port; percent-encode / ? # in a password")
        authorization = None
        if parts.username:
            user, password = parts.username, parts.password or ""
            authorization = basic(unquote_to_bytes(user), unquote_to_bytes(password))
        host = f"[{host}]" if ":" in host else host
        return cls(f"{scheme}://{host}:{port or _PORTS[scheme]}", authorization)


def read_proxies(content: str, name: str) -> list[Proxy]:
    """The proxies of a file with one a line."""
    proxies = []
    for number, line in enumerate(map(str.strip, content.splitlines()), 1):
        if line and not line.startswith(("#", "//")):
            try:
                proxies.append(Proxy.parse(line))
            except ValueError as error:
                raise ConfigError(
                    f"{name}, line {number}: {error}. Use scheme://[user:password@]host:port."
                ) from None
    if not proxies:
        raise ConfigError(f"{name} lists no proxy. Add one, or unset STORMLIKE_PROXY_FILE.")
    return proxies


def rotate(proxies: Sequence[Proxy], rotation: str) -> Iterator[Proxy]:
    if rotation == "random":
        return (random.choice(proxies) for _ in itertools.count())
    # Taking turns also picks the least used one, the first on a tie.
    return itertools.cycle(proxies)
