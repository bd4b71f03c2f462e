"""XHTML, rewritten so that an HTML parser builds the tree that an XML parser would."""

from __future__ import annotations

import re

_VOID = frozenset(b"area base br col embed hr img input link meta param source track wbr".split())
_PREFIX = re.compile(rb"""xmlns:([\w.-]++)\s*=\s*["']http://www\.w3\.org/1999/xhtml["']""")
_XML_ONLY = re.compile(
    rb"""<!\[CDATA\[ (.*?) (?:\]\]>|\Z)
    | <!--.*?(?:-->|\Z)
    | <!DOCTYPE [^<>\[]*+ \[ [^\]]*+ \]?\s*+>?
    | <([a-zA-Z][\w.:-]*+) ((?:[^<>"'/]++|"[^"<]*+"|'[^'<]*+')*+) />""",
    re.S | re.X,
)


def as_html(markup: bytes) -> bytes:
    if prefix := _PREFIX.search(markup):
        markup = markup.replace(b"<%b:" % prefix[1], b"<").replace(b"</%b:" % prefix[1], b"</")
    return _XML_ONLY.sub(_rewrite, markup)


def _rewrite(found: re.Match[bytes]) -> bytes:
    text, name, attributes = found.groups(b"")
    if not name:
        return text.replace(b"&", b"&amp;").replace(b"<", b"&lt;")
    # As HTML, `<script/>` would swallow the rest of the page.
    return found[0] if name in _VOID else b"<%b%b></%b>" % (name, attributes, name)
