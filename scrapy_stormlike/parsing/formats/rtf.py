"""Rich Text Format."""

from __future__ import annotations

import re

from striprtf.striprtf import rtf_to_text

from scrapy_stormlike.parsing.formats import Content

_PROPERTIES = {"title": "dc:title", "author": "dc:creator"}


def read(body: bytes) -> Content:
    source = body.decode("latin-1")
    code_page = re.search(r"\\ansicpg(\d+)", source)
    codec = f"cp{code_page[1]}" if code_page else "cp1252"
    try:
        source = body.decode(codec, "replace")
    except LookupError:
        codec = "cp1252"

    def text_of(rtf: str) -> str:
        return str(rtf_to_text(rtf, codec, "replace"))  # type: ignore[no-untyped-call]

    properties = {
        name: text_of(found[1])
        for word, name in _PROPERTIES.items()
        if (found := re.search(rf"\{{\\{word}\b ?([^{{}}]*)\}}", source))
    }
    return Content(text_of(source), re.findall(r'HYPERLINK\s+"([^"]+)"', source), properties)
