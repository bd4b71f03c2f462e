"""Telling a page that is empty until its scripts have run."""

from __future__ import annotations

import re

from scrapy_stormlike.parsing.text import PlainText
from scrapy_stormlike.parsing.visibility import ancestor, parse, show

LONGEST_NOTICE = 200

_NOTICE = re.compile(
    r"\W*(?:(?:loading|please wait|laden|lädt|chargement|cargando|carregando|caricamento|загрузка"
    r"|加载中|読み込み中)(?: (?:the )?(?:app|application|page))?\W*)*"
    r"|(?:sorry\W+)?(?:please |you (?:need to|must) )(?:enable|turn on) javascript[^.!]*\W*"
    r"|(?:this \w+ (?:requires|needs) javascript|javascript is (?:required|disabled))[^.!]*\W*",
    re.I,
)
_OTHER_NOTICE = re.compile(r"[^.…]{1,40}(?:…|\.\.\.)")
_SCRIPT_TYPE = re.compile(r"|module|.*(?:java|ecma)script.*|text/babel", re.I)
_MOUNT_POINTS = "#root, #app, #__next, #__nuxt, app-root"
_MEDIA = "img, svg, video, audio, iframe, frame, embed, object"
_SKIP_LINKS = "a[href^='#']:not([href^='#/'], [href^='#!'])"
_AROUND_AN_APP = "body > :is(nav, footer)"


def is_shell(markup: bytes) -> bool:
    """Whether it has scripts, and shows nothing but perhaps a notice that it waits for them."""
    tree, elements = parse(markup)
    types = (script.attributes.get("type") or "" for script in elements("script"))
    if not any(map(_SCRIPT_TYPE.fullmatch, types)):
        return False
    is_app = tree.css_first(_MOUNT_POINTS) is not None
    media = tree.css(_MEDIA)
    if not is_app and any(ancestor(node, "noscript") is None for node in media):
        return False
    show(tree, elements)
    text = PlainText(exclude=[_SKIP_LINKS, _AROUND_AN_APP] if is_app else []).extract(tree)
    is_notice = _NOTICE.fullmatch(text) or (is_app and _OTHER_NOTICE.fullmatch(text))
    return len(text) <= LONGEST_NOTICE and bool(is_notice)


def is_still_empty(markup: bytes) -> bool:
    """Whether a rendered page shows only a notice, or neither words nor pictures."""
    tree, elements = parse(markup)
    has_media = tree.css_first(f"canvas, {_MEDIA}") is not None
    show(tree, elements)
    text = PlainText().extract(tree)
    return len(text) <= LONGEST_NOTICE and bool(_NOTICE.fullmatch(text)) if text else not has_media
