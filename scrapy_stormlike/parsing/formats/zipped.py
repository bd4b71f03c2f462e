"""OpenDocument and EPUB, which are zipped XML."""

from __future__ import annotations

import posixpath
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.model import Cut
from scrapy_stormlike.parsing.charset import charset_of, to_utf8
from scrapy_stormlike.parsing.formats import Content, open_zip
from scrapy_stormlike.parsing.nesting import TAGS_CUT, defuse
from scrapy_stormlike.parsing.text import PlainText
from scrapy_stormlike.parsing.visibility import parse, show
from scrapy_stormlike.parsing.xhtml import as_html

_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_HREF = "{http://www.w3.org/1999/xlink}href"
_CHAPTER_CUT = Cut("missing chapter", "it lists a chapter that it does not hold", allowed=True)
_BREAKS = {"p": "\n", "h": "\n", "line-break": "\n", "tab": "\t", "s": " "}


def parse_xml(archive: ZipFile, name: str) -> Any:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    return etree.fromstring(archive.read(name), parser)


def dublin_core(archive: ZipFile, name: str) -> dict[str, str]:
    """The properties in the named part, if it is there."""
    if name not in archive.namelist():
        return {}
    elements = reversed(list(parse_xml(archive, name).iter(_DUBLIN_CORE + "*")))
    return {"dc:" + etree.QName(element).localname: element.text or "" for element in elements}


def read_opendocument(body: bytes) -> Content:
    archive = open_zip(body)
    content = _opendocument_part(archive, "content.xml")
    content.properties = dublin_core(archive, "meta.xml")
    content.attachments = (
        _opendocument_part(archive, name).text.encode()
        for name in archive.namelist()
        if name.endswith("/content.xml")
    )
    return content


def _opendocument_part(archive: ZipFile, name: str) -> Content:
    body = parse_xml(archive, name).find("{*}body")
    if body is None:
        raise StormlikeError(f"{name} has no body")
    etree.strip_elements(body, _TEXT + "tracked-changes", "{*}binary-data", with_tail=False)
    for tag, space in _BREAKS.items():
        for element in body.iter(_TEXT + tag):
            element.tail = space + (element.tail or "")
    for element in body.iter(_TEXT + "note", "{*}frame", "{*}annotation"):
        element.text = " " + (element.text or "")
    return Content("".join(body.itertext()), [a.get(_HREF, "") for a in body.iter("{*}a")])


def read_epub(body: bytes) -> Content:
    archive = open_zip(body)
    path = parse_xml(archive, "META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    package = parse_xml(archive, path)
    files = {item.get("id"): unquote(item.get("href", "")) for item in package.iter("{*}item")}
    spine = (files.get(chapter.get("idref"), "") for chapter in package.iter("{*}itemref"))
    names = [posixpath.normpath(posixpath.join(posixpath.dirname(path), file)) for file in spine]
    present = set(archive.namelist())
    lacking = not present.issuperset(names)
    sources = (archive.read(name) for name in dict.fromkeys(names) if name in present)
    chapters = [read_html(to_utf8(source, charset_of(source))) for source in sources]
    return Content(
        "\n".join(chapter.text for chapter in chapters),
        # Relative links lead to other chapters.
        [link for chapter in chapters for link in chapter.links if "://" in link],
        dublin_core(archive, path),
        cuts=[cut for chapter in chapters for cut in chapter.cuts] + [_CHAPTER_CUT] * lacking,
    )


def read_html(markup: bytes) -> Content:
    markup, is_cut = defuse(as_html(markup))
    tree, elements = parse(markup)
    links = [node.attributes.get("href") or "" for node in tree.tags("a")]
    show(tree, elements)
    return Content(PlainText().extract(tree), links, cuts=[TAGS_CUT] if is_cut else [])
