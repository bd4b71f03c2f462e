"""Word, Excel and PowerPoint, old and new."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from office_oxide import Document

from scrapy_stormlike.parsing.formats import Content, open_zip

_PROPERTIES = {"title": "dc:title", "author": "dc:creator", "subject": "dc:subject"}


def read(body: bytes, extension: Any) -> Content:
    document = Document.from_bytes(body, extension)
    structure = document.to_ir()
    properties = {name: structure["metadata"].get(key) or "" for key, name in _PROPERTIES.items()}
    return Content(document.plain_text(), list(_links(structure)), properties, _attachments(body))


def _links(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(link := node.get("hyperlink"), str):
            yield link
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            if isinstance(child, dict | list):
                yield from _links(child)


def _attachments(body: bytes) -> Iterator[bytes]:
    if body.startswith(b"PK"):
        archive = open_zip(body)
        yield from (archive.read(name) for name in archive.namelist() if "/embeddings/" in name)
