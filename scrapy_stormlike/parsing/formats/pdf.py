"""PDF."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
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
_UNSHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TEXT_FIELDS = {
    raw.FPDF_FORMFIELD_TEXTFIELD,
    raw.FPDF_FORMFIELD_COMBOBOX,
    raw.FPDF_FORMFIELD_LISTBOX,
}


def read(body: bytes) -> Content:
    with pypdfium2.PdfDocument(body) as pdf:
        pdf.init_forms()
        texts = []
        links: list[str] = []
        for page in pdf:
            texts.append(page.get_textpage().get_text_range())
            texts += filter(None, _written_on(pdf, page))
            links += _links(pdf, page)
            page.close()
        properties = {name: pdf.get_metadata_value(key) for key, name in _PROPERTIES.items()}
        properties["xmpTPg:NPages"] = str(len(pdf))
    # PDFium marks where it joined a word that was hyphenated across lines.
    text = "\n".join(texts).replace("\r\n", "\n").replace("\ufffe", "").replace("\x02", "")
    return Content(text, links, properties, _attachments(body))


def _written_on(pdf: Any, page: Any) -> Iterator[str]:
    """The values of a page's form fields, and the text boxes that were added to it."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if not raw.FPDFAnnot_GetFlags(annotation) & _UNSHOWN:
            yield _text_of(annotation, pdf.formenv)
        raw.FPDFPage_CloseAnnot(annotation)


def _text_of(annotation: Any, form: Any) -> str:
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if subtype == raw.FPDF_ANNOT_FREETEXT:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if (
        subtype == raw.FPDF_ANNOT_WIDGET
        and form
        and raw.FPDFAnnot_GetFormFieldType(form, annotation) in _TEXT_FIELDS
        and not raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
    return ""


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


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
