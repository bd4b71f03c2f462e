"""The requisites that HTML and SVG name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from selectolax.lexbor import LexborNode

from scrapy_stormlike.parsing.links import Resolver
from scrapy_stormlike.parsing.nesting import defuse
from scrapy_stormlike.parsing.requisites import sources
from scrapy_stormlike.parsing.visibility import parse
from scrapy_stormlike.utils.urls import resolve

# The `data-` attributes are those of the usual lazy loaders.
_SOURCE = ("src", "data-src", "data-lazy-src", "data-original")
_HREF = ("href", "xlink:href")
_ATTRIBUTES = {
    **dict.fromkeys(["img", "source", "audio", "track", "iframe", "frame", "embed"], _SOURCE),
    **dict.fromkeys(["use", "image", "feimage"], _HREF),
    **dict.fromkeys(["body", "table", "tr", "td", "th"], ("background",)),
    "video": (*_SOURCE, "poster", "data-poster"),
    "script": ("src", *_HREF),
    "object": ("data",),
    "input": ("src",),
}
_SETS = ("srcset", "imagesrcset", "data-srcset", "data-lazy-srcset")
_RELATIONS = {"stylesheet", "manifest", "preload", "modulepreload", "prefetch"}
_SELECTOR = ",".join([*_ATTRIBUTES, "feImage", "link", "style", "param", "template", "[style]"])
_CANDIDATE = re.compile(r"[\s,]*+(?:(\S*[^\s,]),+(?!\S)|(\S+)(?:[^,(]|\([^)]*+\)?)*+)")
_SCRIPT_TYPE = re.compile(r"module|script|^$")
_XML_STYLE = re.compile(r"""<\?xml-stylesheet[^>]{0,500}?href=["']([^"'>]*)""")
_DEEPEST = 4


def is_requisite(rel: str) -> bool:
    return any(
        name in _RELATIONS or name.endswith("icon") or name.startswith("apple-touch-")
        for name in rel.lower().split()
    )


def resolved(references: Iterable[str], resolver: Resolver) -> Iterator[str]:
    for reference in references:
        href = reference.strip().partition("#")[0]
        if href and not href.startswith("data:") and (url := resolver.resolve(href)):
            yield url


def xml_styles(text: str, resolver: Resolver) -> Iterator[str]:
    return resolved(_XML_STYLE.findall(text, 0, 2000), resolver)


def in_markup(text: str, base: str, charset: str, depth: int = 0) -> Iterator[str]:
    tree, _ = parse(defuse(text.encode(errors="replace"))[0])
    if (node := tree.css_first("base[href]")) is not None:
        base = resolve(base, node.attributes["href"] or "") or base
    resolver = Resolver(base, charset)
    yield from xml_styles(text, resolver)
    if (node := tree.css_first("script[type=importmap i]")) is not None:
        yield from resolved(sources.behind_prefixes(node.text(), text), resolver)
    for node in tree.css(_SELECTOR):
        attributes = node.attributes
        yield from resolved(_references(node, attributes), resolver)
        inner = attributes.get("srcdoc")
        if node.tag == "template":
            inner = (node.html or "").replace("<template", "<div", 1)
        if inner and depth < _DEEPEST:
            yield from in_markup(inner, base, charset, depth + 1)


def _references(node: LexborNode, attributes: Mapping[str, str | None]) -> Iterator[str]:
    def value(name: str) -> str:
        return attributes.get(name) or ""

    tag = (node.tag or "").lower()
    yield from map(value, _ATTRIBUTES.get(tag, ()))
    for name in _SETS:
        yield from (last or url for last, url in _CANDIDATE.findall(value(name).rstrip(", \t\r\n")))
    yield from sources.in_style(value("style"))
    if tag == "link" and is_requisite(value("rel")):
        yield value("href")
    elif tag == "param" and value("name").lower() in {"movie", "src"}:
        yield value("value")
    elif tag == "style":
        yield from sources.in_style(node.text())
    elif tag == "script" and value("type").lower() == "importmap":
        yield from sources.in_import_map(node.text())
    elif tag == "script" and _SCRIPT_TYPE.search(value("type").lower()):
        yield from sources.in_inline_script(node.text())
