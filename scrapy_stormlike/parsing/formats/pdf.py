"""PDF."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from scrapy_stormlike.parsing.formats import Content

_PROPERTIES = {
    "Title": "dc:title",
    "Author": "dc:creator",
    "Subject": "dc:description",
    "Keywords": "dc:subject",
}


def read(body: bytes) -> Content:
    with pypdfium2.PdfDocument(body) as pdf:
        texts = []
        links: list[str] = []
        for page in pdf:
            texts.append(page.get_textpage().get_text_range())
            links += _links(pdf, page)
            page.close()
        properties = {name: pdf.get_metadata_value(key) for key, name in _PROPERTIES.items()}
        properties["xmpTPg:NPages"] = str(len(pdf))
    # PDFium marks where it joined a word that was hyphenated across lines.
    text = "\n".join(texts).replace("\r\n", "\n").replace("\ufffe", "").replace("\x02", "")
    return Content(text, links, properties, _attachments(body))


def _links(pdf: Any, page: Any) -> Iterator[str]:
    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while raw.FPDFLink_Enumerate(page, ctypes.byref(position), ctypes.byref(link)):
        action = raw.FPDFLink_GetAction(link)
        if action and (size := raw.FPDFAction_GetURIPath(pdf, action, None, 0)):
            buffer = ctypes.create_string_buffer(size)
            raw.FPDFAction_GetURIPath(pdf, action, buffer, size)
            yield buffer.value.decode(errors="replace")


def _attachments(body: bytes) -> Iterator[bytes]:
    with pypdfium2.PdfDocument(body) as pdf:
        for index in range(pdf.count_attachments()):
            try:
                yield bytes(pdf.get_attachment(index).get_data())
            except pypdfium2.PdfiumError:
                continue
