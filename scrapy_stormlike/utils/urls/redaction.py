"""The one redactor. What it knows holds for the whole process, as the log does.

A secret's mask is `***` and a salted tag, so that two URLs that differ stay different.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable
from hashlib import blake2b
from secrets import token_hex
from urllib.parse import quote, quote_plus, unquote_plus

from scrapy_stormlike.utils.urls.names import is_distinctive, secrecy

MASK = "***"

_PASSWORD = re.compile(r"(://[^/:@\s\[]*:)(?!\d{1,5}(?:[/?#\s'\">]|$))[^\n]{0,2000}?@(?![^/\s]*@)")
_PARAMETER = re.compile(r"(?<![\w.-])([\w.-]{2,60})=(?!\*\*\*)([^&;#?\s'\"<>]+)")
_WORDS = re.compile(r"%(?:25)*[0-9A-Fa-f]{2}|([A-Za-z0-9]+)")
_ESCAPE = re.compile(r"%[0-9A-F]{2}")
_TAGGED = re.compile(r"\*\*\*[0-9a-f]{12}")
_FEW = 100


def _spellings(text: str) -> set[str]:
    """The ways in which URLs, pages and messages may write `text`."""
    plain = {text, unquote_plus(text), unquote_plus(text.replace("+", "%2B"))}
    quoted = {form for p in plain for form in (quote(p, ""), quote(p), quote_plus(p))}
    quoted |= {_ESCAPE.sub(lambda match: match[0].lower(), form) for form in quoted}
    in_json = {json.dumps(p)[1:-1] for p in plain}
    return (
        {*plain, *quoted, *in_json, *map(html.escape, plain)}
        | {quote(form, "") for form in quoted}
        | {form.replace("/", "\\/") for form in in_json}
    )


class Secrets:
    """The secrets that the user gave. Store threads add to it while the event loop reads."""

    def __init__(self) -> None:
        self.salt = token_hex(16)
        self._has_stored_salt = False
        self._known: dict[tuple[str, str], set[str]] = {}
        self._forms: dict[str, tuple[int, set[str]]] = {}
        """For each spelling, how much of its start is the name, and the secret's sites."""
        self._by_word: dict[str, list[str]] = {}
        self._revealed: tuple[object, dict[str, str]] = None, {}

    def __bool__(self) -> bool:
        return bool(self._forms)

    def adopt_salt(self, salt: str) -> None:
        """Take a crawl's salt, which makes the masks the same in all its runs and workers."""
        if not self._has_stored_salt:
            self.salt, self._has_stored_salt = salt, True

    def add(self, name: str, value: str, site: str = "") -> None:
        """A value that could be an ordinary word is known only where it follows `name=`."""
        value = value.encode(errors="replace").decode()
        if is_distinctive(value):
            name = ""
        elif not (name and value):
            return
        if value.startswith(MASK):
            return
        if (sites := self._known.get((name, value))) is None:
            sites = self._known[name, value] = set()
            for start in (f"{name}=", f"{name}%3D", f"{name}%253D") if name else ("",):
                for spelling in _spellings(value):
                    form = start + spelling
                    self._forms.setdefault(form, (len(start), sites))
                    word = max(_WORDS.findall(form), key=len, default="")
                    self._by_word.setdefault(word, []).append(form)
        if site:
            sites.add(site)

    def share(self, text: str, site: str) -> None:
        """Note that the user has given `site` the known secrets in `text`."""
        for form in self._found_in(text):
            self._forms[form][1].add(site)

    def mask(self, value: str) -> str:
        data = value.encode(errors="surrogatepass")
        return MASK + blake2b(data, digest_size=6, key=self.salt.encode()).hexdigest()

    def conceal(self, text: str, *, bound_for: str | None = None) -> str:
        """`text` without the known secrets, or without those of other sites than `bound_for`."""
        if not self._forms:
            return text
        for form in self._found_in(text):
            start, sites = self._forms[form]
            if bound_for is None or (sites and bound_for not in sites):
                masked = form[:start] + self.mask(form[start:])
                if start:
                    # `pin=12` is no part of `pin=123` or of `spin=12`.
                    alone = rf"(?:(?<!\w)|(?<=%\w\w)|(?<=%25\w\w)){re.escape(form)}(?!\w)"
                    text = masked.join(re.split(alone, text))
                else:
                    text = text.replace(form, masked)
        return text

    def conceal_bytes(self, data: bytes, *, bound_for: str | None = None) -> bytes:
        if not self._forms:
            return data
        text = data.decode(errors="surrogateescape")
        return self.conceal(text, bound_for=bound_for).encode(errors="surrogateescape")

    def reveal(self, url: str) -> str:
        """The URL that a concealed one stands for. It is for finding rows, and never shown."""
        if MASK not in url:
            return url
        if self._revealed[0] != (state := (self.salt, len(self._forms))):
            values = (form[start:] for form, (start, _) in list(self._forms.items()))
            self._revealed = state, {self.mask(value): value for value in values}
        by_mask = self._revealed[1]
        return _TAGGED.sub(lambda match: by_mask.get(match[0], match[0]), url)

    def _found_in(self, text: str) -> list[str]:
        forms: Iterable[str]
        if len(self._forms) <= _FEW:
            forms = list(self._forms)
        else:
            words = {"", *_WORDS.findall(text)}
            forms = [form for word in words for form in self._by_word.get(word, ())]
        return sorted((form for form in forms if form in text), key=lambda f: (-len(f), f))


SECRETS = Secrets()


def _hide_parameter(match: re.Match[str]) -> str:
    name, value = match.groups()
    is_hidden = secrecy(name) == "certain" or name.lower() == "token"
    return f"{name}={SECRETS.mask(value)}" if is_hidden else match[0]


def redact(text: str) -> str:
    """For messages: `text` without the known secrets, or what in a URL looks like another."""
    text = SECRETS.conceal(text)
    if "@" in text:
        text = _PASSWORD.sub(rf"\1{MASK}@", text)
    return _PARAMETER.sub(_hide_parameter, text) if "=" in text else text
