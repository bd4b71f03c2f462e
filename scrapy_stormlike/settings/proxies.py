"""Proxies and their rotation."""

from __future__ import annotations

import csv
import itertools
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, unquote_to_bytes, urlsplit

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.credentials import basic

_PORTS = {"http": 8080, "https": 443, "socks5": 1080, "socks5h": 1080}
_HOST = r"(?:[\w.-]+|\[[\da-fA-F:.]+\])"
_LOGIN_LAST = re.compile(rf"(\w+://)?({_HOST}:\d+):([^:]+):(?!.*@{_HOST}:\d+/?$)(.*)")
_STARTS_ROW = re.compile(rf'"?(?:\w+://)?{_HOST}(?::\d+)?"?(?: *([\t,;|])|( ))')
_LOGIN_FIRST = re.compile(rf"[^\t]*@{_HOST}(?::\d+)?/?")
_ADDRESS = re.compile(r'://|\w:\d+(?::|$)|\.\w+"?[\t ,;|]+"?\d')
_COMMENT = re.compile(r"^[\t\"]*(?:#|//|sep=).*|(?<=\d) +# .*")
_HEADER_WITHIN = 20
_COLUMNS = {
    "host": r"(?:proxy )?(?:ip|host|hostname|address|server|url)(?: address| name)?|proxy",
    "port": r"(?:proxy )?port",
    "user": r"user(?: ?name)?|login",
    "password": r"pass(?:word)?|pwd",
    "scheme": r"scheme|protocols?|(?:proxy )?type",
}


@dataclass(frozen=True)
class Proxy:
    url: str
    """Without credentials."""
    authorization: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Proxy:
        """Read `[scheme://][user:password@]host:port` or `[scheme://]host:port:user:password`.

        Errors never show the password.
        """
        text = text.strip()
        if match := _LOGIN_LAST.fullmatch(text):
            text = f"{match[1] or ''}{_login(match[3], match[4])}{match[2]}"
        try:
            parts = urlsplit(text if "://" in text else f"http://{text}")
            port = parts.port
        except ValueError:
            raise ValueError("bad host or port; percent-encode / ? # in a password") from None
        scheme = "socks5" if parts.scheme == "socks" else parts.scheme
        if scheme not in _PORTS:
            raise ValueError("the scheme is not http, https or socks5")
        host = parts.hostname or ""
        has_more = parts.path.strip("/") or parts.query or parts.fragment
        if has_more or port == 0 or not re.fullmatch(r"[\w.:%-]+", host):
            raise ValueError("not just a host and a port; percent-encode / ? # in a password")
        authorization = None
        if parts.username:
            user, password = parts.username, parts.password or ""
            authorization = basic(unquote_to_bytes(user), unquote_to_bytes(password))
        host = f"[{host}]" if ":" in host else host
        return cls(f"{scheme}://{host}:{port or _PORTS[scheme]}", authorization)


def _login(user: str, password: str) -> str:
    return f"{quote(user, safe='')}:{quote(password, safe='')}@" if user else ""


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise ValueError("the line is too long") from None
    return [cell.strip() for cell in cells]


def _column(title: str) -> str:
    words = re.sub(r"[_-]", " ", title.lower())
    return next((name for name, known in _COLUMNS.items() if re.fullmatch(known, words)), "")


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, separator and columns. The number is 0 if there is none."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        if _ADDRESS.search(line[:1000]):
            break
        separator = max("\t,;|:", key=line.count)
        columns = list(map(_column, _cells(line[:1000], separator)))
        if "host" in columns:
            return number, separator, columns
    return 0, "", []


def _unnamed(line: str) -> dict[str, str]:
    """The fields of a line that has no header above it."""
    line = line.rstrip("\t") if "@" in line or line.count(":") > 2 else line.rstrip("\t,;")
    start = _STARTS_ROW.match(line)
    if not start or (
        _LOGIN_FIRST.fullmatch(line) and not re.match(r"\s*\d+\W", line[start.end() :])
    ):
        return {"host": line[1:-1] if line[0] == line[-1] == '"' else line}
    host, *cells = filter(None, _cells(line, start[1] or start[2]))
    fields = {"host": host}
    if cells and not re.search(r":\d+$", host):
        if not re.search(r"[.:]|^localhost$", host):
            raise ValueError("the first column is no host name or address")
        fields["port"] = cells.pop(0)
    if len(cells) % 2 and (scheme := next((c for c in cells if _is_scheme(c)), None)):
        cells.remove(scheme)
        fields["scheme"] = scheme
    if len(cells) == 2 and not _is_scheme(cells[0]):
        fields["user"], fields["password"] = cells
    elif cells:
        raise ValueError("its columns are unclear; name them in a header, such as ip,port,protocol")
    return fields


def _is_scheme(cell: str) -> bool:
    return bool(re.fullmatch(r"https?|socks\w*", cell, re.I))


def _from_fields(fields: dict[str, str]) -> Proxy:
    scheme, _, host = fields.get("host", "").rpartition("://")
    if port := fields.get("port", "").removesuffix(".0"):
        host = f"[{host}]:{port}" if host.count(":") > 1 and "[" not in host else f"{host}:{port}"
    if fields.keys() == {"host"}:
        return Proxy.parse(fields["host"])
    login = _login(fields.get("user", ""), fields.get("password", ""))
    return Proxy.parse(f"{scheme or fields.get('scheme') or 'http'}://{login}{host}")


def read_proxies(content: str, name: str) -> list[Proxy]:
    """The proxies of a file with one a line, as URLs or in columns."""
    lines = [_COMMENT.sub("", line.strip(" \xa0\ufeff\u200b")) for line in content.splitlines()]
    header, separator, columns = _header(lines)
    proxies = []
    for number, line in enumerate(lines[header:], header + 1):
        if line.strip('\t ,;"'):
            try:
                if len(columns) > 1 and separator != ":":
                    fields = dict(zip(columns, _cells(line, separator), strict=False))
                else:
                    fields = _unnamed(line.lstrip())
                proxies.append(_from_fields(fields))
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
