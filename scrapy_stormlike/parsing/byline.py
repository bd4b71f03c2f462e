"""When a page was published, and who wrote it, as its markup says."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from html import unescape
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from scrapy_stormlike.parsing.furniture import is_beside_content
from scrapy_stormlike.parsing.text import clean, short_text, unhyphenated
from scrapy_stormlike.parsing.visibility import Elements
from scrapy_stormlike.utils.dates import parse_date

_DATE_NAMES = (
    "article:published_time datepublished citation_publication_date citation_date dcterms.issued "
    "dc.date.issued dcterms.created dc.date.created pubdate publishdate publish-date dc.date "
    "dcterms.date date"
)
_AUTHOR_NAMES = ["author", "citation_author", "dc.creator", "dcterms.creator", "article:author"]
_AUTHORS = "a[rel~=author], [itemprop~=author], .author, [class*=author][class*=name]"
_DAY = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)")
_NO_NAME = re.compile(r"https?:|@|\W*$")
_LONGEST_NAME = 100
_MOST_EXAMINED = 30
_LARGEST_JSON = 1_000_000


def date_in(*texts: object) -> str | None:
    """The first that is a date, in ISO 8601: a day, or a time in UTC."""
    for text in texts:
        if isinstance(text, str) and len(text) < 100:
            day = _DAY.fullmatch(text.strip())
            moment = parse_date("-".join(day.groups()) if day else text)
            # Sites write year 1, or the epoch, for "unknown".
            if moment and moment.year > 1000 and moment.timestamp():
                return f"{moment:%Y-%m-%d}" if day else f"{moment:%Y-%m-%dT%H:%M:%SZ}"
    return None


def byline(
    tree: LexborHTMLParser, elements: Elements, meta: Mapping[str, str], markup: bytes
) -> tuple[str | None, str | None]:
    """The date and the author. `meta` has the contents of `<meta>` tags by lower-case name."""
    things = list(_things(elements("script")))
    published = date_in(
        *(thing.get("datePublished") for thing in things), *map(meta.get, _DATE_NAMES.split())
    ) or _shown_date(elements("time"))
    by_id = {thing["@id"]: thing for thing in things if isinstance(thing.get("@id"), str)}
    stated = [_names(thing["author"], by_id) for thing in things if "author" in thing]
    stated += [_joined([meta[name]]) for name in _AUTHOR_NAMES if name in meta]
    author = next(filter(None, stated), None)
    # `rfind` scans about twice as fast as `in`.
    if author is None and markup.rfind(b"author") >= 0:
        author = _shown_author(tree)
    return published, author


def _things(scripts: list[LexborNode]) -> Iterator[dict[str, Any]]:
    """What JSON-LD says at its top, which leaves out comments and related pages."""
    for script in scripts:
        if script.attributes.get("type") != "application/ld+json":
            continue
        text = script.text()
        if len(text) > _LARGEST_JSON or not ('"datePublished"' in text or '"author"' in text):
            continue
        try:
            data = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            continue
        for top in _objects(data):
            inner = _objects(top.get("@graph")) + _objects(top.get("mainEntity"))
            yield from (t for t in [top, *inner] if t.get("@type") not in ("Comment", "Review"))


def _objects(value: Any) -> list[dict[str, Any]]:
    return [part for part in _listed(value) if isinstance(part, dict)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _names(authors: Any, by_id: Mapping[str, dict[str, Any]]) -> str | None:
    names = (
        (by_id.get(str(author.get("@id")), {}) | author).get("name")
        if isinstance(author, dict)
        else author
        for author in _listed(authors)[:_MOST_EXAMINED]
    )
    return _joined(unescape(name) for name in names if isinstance(name, str))


def _joined(names: Iterable[str]) -> str | None:
    tidy = (re.sub(r"^[Bb]y ", "", " ".join(unhyphenated(clean(name)).split())) for name in names)
    kept = (name for name in tidy if len(name) <= _LONGEST_NAME and not _NO_NAME.match(name))
    return ", ".join(dict.fromkeys(kept)) or None


def _own(nodes: list[LexborNode]) -> Iterator[LexborNode]:
    return (node for node in islice(nodes, _MOST_EXAMINED) if not is_beside_content(node))


def _shown_date(times: list[LexborNode]) -> str | None:
    """A page with several, such as a listing, has none of its own."""
    marked, others = set(), set()
    for node in _own(times):
        attributes = node.attributes
        names = f"{attributes.get('class')} {attributes.get('itemprop')}".lower()
        date = date_in(attributes.get("datetime") or node.text())
        if "pubdate" in attributes or "published" in names:
            marked.add(date)
        elif "updated" not in names and "modified" not in names:
            others.add(date)
    dates = marked or others
    return dates.pop() if len(dates) == 1 else None


def _shown_author(tree: LexborHTMLParser) -> str | None:
    names = set()
    for node in _own(tree.css(_AUTHORS)):
        if node.tag not in {"body", "html", "link", "td", "th"}:
            node = node.css_first("[itemprop=name], .fn, [class*=name], [rel~=author]") or node
            names.add(_joined([node.attributes.get("content") or short_text(node)]))
    names.discard(None)
    return names.pop() if len(names) == 1 else None
