"""Finding the requisites of a response: what a browser fetches in order to show it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from scrapy_stormlike.parsing import mime
from scrapy_stormlike.parsing.charset import charset_of, decode
from scrapy_stormlike.parsing.links import Resolver
from scrapy_stormlike.parsing.nesting import defuse
from scrapy_stormlike.parsing.requisites import markup, sources
from scrapy_stormlike.parsing.visibility import parse

_PAGE_START = re.compile(rb"\W{0,500}<(?:!doctype html|html|head|body)", re.I)
_LINK_HEADER = re.compile(r'<([^<>]*)>[^<]*?;\s*rel\s*=\s*(?:"([^"<]*)|([\w-]+))', re.I)
_BY_TYPE = {
    "html": "markup",
    "svg": "markup",
    "css": "style",
    "script": "script",
    "manifest": "manifest",
    "mpegurl": "playlist",
}
_BY_SUFFIX = {
    **dict.fromkeys([".html", ".htm", ".svg"], "markup"),
    **dict.fromkeys([".js", ".mjs"], "script"),
    **dict.fromkeys([".webmanifest", ".json"], "manifest"),
    ".css": "style",
    ".m3u8": "playlist",
}
_READERS: dict[str, Callable[[str], Iterable[str]]] = {
    "style": sources.in_style,
    "script": sources.in_script,
    "manifest": sources.in_manifest,
    "playlist": sources.in_playlist,
}


def kind_of(url: str, content_type: str, body: bytes) -> str | None:
    """None for what has no requisites. Browsers forgive a wrong type, so the suffix counts too."""
    subtype = mime.essence(content_type).partition("/")[2]
    if kind := next((kind for word, kind in _BY_TYPE.items() if word in subtype), None):
        return kind
    if _PAGE_START.match(body):
        return "markup"
    suffix = "." + url.partition("?")[0].rpartition(".")[2].lower()
    return _BY_SUFFIX.get(suffix, "manifest" if subtype == "json" else None)


def in_body(url: str, content_type: str, body: bytes) -> list[str]:
    """Absolute web URLs, each once."""
    if (kind := kind_of(url, content_type, body)) is None:
        # A feed or a sitemap may name a style sheet.
        return list(markup.xml_styles(body[:2000].decode(errors="replace"), Resolver(url)))
    charset = charset_of(body, content_type, 10_000)
    text = decode(body, charset)
    if kind == "markup":
        return list(dict.fromkeys(markup.in_markup(text, url, charset)))
    return list(dict.fromkeys(markup.resolved(_READERS[kind](text), Resolver(url))))


def in_link_header(url: str, header: str) -> Iterator[str]:
    links = _LINK_HEADER.findall(header)
    wanted = (href for href, quoted, bare in links if markup.is_requisite(quoted or bare))
    return markup.resolved(wanted, Resolver(url))


def refreshes(body: bytes) -> list[str]:
    """The values of a frame's `<meta>` refreshes."""
    tree, _ = parse(defuse(body)[0])
    nodes = tree.css("meta[http-equiv=refresh i]")
    return [node.attributes.get("content") or "" for node in nodes]
