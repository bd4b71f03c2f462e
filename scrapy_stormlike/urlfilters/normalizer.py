"""StormCrawler's basic URL normaliser."""

from __future__ import annotations

import re
import string
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, quote_plus, unquote_plus, unquote_to_bytes

from scrapy_stormlike.filters.base import Context, checked
from scrapy_stormlike.model import Metadata
from scrapy_stormlike.settings.declare import strings
from scrapy_stormlike.urlfilters.base import URLFilter, Verdict

_SCHEMES = {"http", "https", "ftp", "file", "jar", "mailto"}
_BLANKS = "".join(map(chr, range(0x21)))
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
# What no step would change.
_PLAIN = re.compile(r"https?://[a-z0-9.-]+(?::\d+)?(?:/[\w~-][\w.~-]*+)*+/?", re.A)
_URL = re.compile(
    r"(?P<scheme>[A-Za-z]+):(?://(?P<user>[^/?#]*@)?"
    r"(?P<host>\[[^]/?#]*]|[^:/?#]*)(?P<port>:\d*)?(?![^/?#])|(?!//))"
    r"(?P<path>[^?#]*)(?P<query>\?[^#]*)?(?P<fragment>#.*)?",
    re.S,
)
_HASH = re.compile(r"[0-9a-fA-F]{32}")
_WIDE_ESCAPES = re.compile(r"(?:%u[0-9a-fA-F]{4})+")
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})")
_TO_ESCAPE = re.compile(r"[^!-Z^-{}-\x7f]+")
_ILLEGAL = re.compile(r"%(?![0-9a-fA-F]{2})|[\x00-\x20\x7f{}^\"<>`|\\]|#[^#]*#")


@dataclass
class Normalizer(URLFilter):
    """Gives the spellings of a URL one form, and rejects what is no legal URI."""

    remove_fragment: bool = True
    unmangle_query: bool = True
    remove_parameters: Collection[str] = ()
    remove_hashes: bool = False
    idn_to_ascii: bool = False
    check_valid: bool = True

    def open(self, context: Context) -> None:
        self._unwanted = frozenset(checked(strings, "remove_parameters", self.remove_parameters))

    def filter(self, url: str, source_url: str | None, source_metadata: Metadata) -> Verdict:
        if _PLAIN.fullmatch(url):
            return url
        parts = _URL.fullmatch(url.strip(_BLANKS))
        if parts is None or parts["scheme"].lower() not in _SCHEMES:
            return self.reject("not a URL")
        scheme, user, host, port, path, query, fragment = parts.groups("")
        if self.remove_fragment:
            fragment = ""
        if self.unmangle_query and not query:
            path, query = _unmangled(path)
        try:
            if self._unwanted or self.remove_hashes:
                path, query = self._without_parameters(path, query)
            tidy = self._host(host), _escaped(path), _escaped(query)
        except UnicodeError:
            return self.reject("not a URL")
        if tidy != (host, path, query):
            user = fragment = ""
        host, path, query = tidy
        if self.check_valid:
            if _ILLEGAL.search(f"{user}{host}{path}{query}{fragment}"):
                return self.reject("illegal character")
            path = _without_dot_segments(path)
        authority = "" if parts["host"] is None else f"//{user}{host}{port}"
        return f"{scheme.lower()}:{authority}{path}{query}{fragment}"

    def _host(self, host: str) -> str:
        if self.idn_to_ascii and not host.isascii():
            return host.encode("idna").decode().lower()
        return host.lower()

    def _without_parameters(self, path: str, query: str) -> tuple[str, str]:
        folder, slash, last = path.rpartition("/")
        last, *in_path = last.split(";")
        if len(query) < 2 and not in_path:
            return path, query
        kept = []
        for parameter in filter(None, [*query[1:].split("&"), *in_path]):
            name, equals, value = parameter.partition("=")
            is_hash = self.remove_hashes and _HASH.fullmatch(value)
            if not is_hash and unquote_plus(name) not in self._unwanted:
                kept.append(
                    (unquote_plus(name), _form_encoded(name) + equals + _form_encoded(value))
                )
        kept.sort(key=lambda pair: pair[0])
        return folder + slash + last, "?" + "&".join(text for _, text in kept) if kept else ""


def _unmangled(path: str) -> tuple[str, str]:
    """`/p&x=1` lost its question mark, while `/salt&pepper` did not."""
    folder, slash, last = path.rpartition("/")
    file, _, query = last.partition("&")
    return (folder + slash + file, f"?{query}") if "=" in query else (path, "")


def _form_encoded(text: str) -> str:
    # By way of bytes, so that escapes in any charset survive.
    return quote_plus(unquote_to_bytes(_without_wide_escapes(text).replace("+", " ")), safe="*")


def _without_wide_escapes(text: str) -> str:
    def convert(run: re.Match[str]) -> str:
        return quote(
            bytes.fromhex(run[0].replace("%u", "")).decode("utf-16-be", "replace"), safe=""
        )

    return _WIDE_ESCAPES.sub(convert, text)


def _escaped(text: str) -> str:
    def tidy(escape: re.Match[str]) -> str:
        char = chr(int(escape[1], 16))
        return char if char in _UNRESERVED else escape[0].upper()

    if "%" in text:
        text = _ESCAPE.sub(tidy, _without_wide_escapes(text))
    return _TO_ESCAPE.sub(lambda run: quote(run[0]), text)


def _without_dot_segments(path: str) -> str:
    if not path.startswith("/") or ("/." not in path and "//" not in path):
        return path
    segments = path.split("/")
    kept: list[str] = []
    for segment in segments:
        if segment == ".." and kept and kept[-1] != "..":
            kept.pop()
        elif segment not in {"", "."}:
            kept.append(segment)
    is_folder = segments[-1] in {"", "."} or (segments[-1] == ".." and kept[-1:] != [".."])
    return "/".join(["", *kept, *[""] * is_folder])
