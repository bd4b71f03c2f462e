"""Reading HTML."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial

from selectolax.lexbor import LexborHTMLParser, LexborNode

from scrapy_stormlike import limits
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.parsing.directives import directives
from scrapy_stormlike.parsing.links import Anchors, Resolver, collect, outlinks
from scrapy_stormlike.parsing.nesting import TAGS_CUT, defuse
from scrapy_stormlike.parsing.page import Page
from scrapy_stormlike.parsing.text import extract_text, parse_visible
from scrapy_stormlike.policy.metadata import MetadataRules
from scrapy_stormlike.settings import parsing as declared
from scrapy_stormlike.settings.declare import Source, boolean
from scrapy_stormlike.urls import normalize, resolve

_REFRESH = re.compile(
    r"""\s*([\d.]*)\s*[;,\s]\s*(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))""", re.I | re.S | re.A
)


class HtmlReader:
    def __init__(self, settings: Source, agents: Collection[str], *, describe: bool) -> None:
        self._agents = agents
        self._describe = describe
        self._obey_meta = declared.OBEY_ROBOTS_META(settings)
        self._obey_nofollow = declared.OBEY_NOFOLLOW(settings)
        self._max_links = declared.MAX_LINKS(settings)
        self._links_cut = limits.cut_at(declared.MAX_LINKS, settings, limits.LINKS, "links")
        self._track_anchors = declared.TRACK_ANCHORS(settings)
        self._stores_anchors = bool(MetadataRules(settings).stored({"anchors": []}))
        self._extract_text = declared.EXTRACT_TEXT(settings)
        self._include = declared.TEXT_INCLUDE(settings)
        self._exclude = declared.TEXT_EXCLUDE(settings)
        self._follow_refresh = boolean.read(settings.get("METAREFRESH_ENABLED", True))
        self._max_delay = float(settings.get("METAREFRESH_MAXDELAY", declared.PROMPT_REFRESH))

    def read(self, page: Page, markup: bytes, charset: str, robots: set[str]) -> None:
        """Fill in `page` from its UTF-8 `markup`, and add its directives to `robots`."""
        page._markup, cut = defuse(markup)
        # Not `page.tree`, since extracting the text uses this one up.
        tree = parse_visible(page._markup)
        base = _base(tree, page.url)
        resolver = Resolver(base, charset)
        page.title = _title(tree)
        later = self._read_meta(page, tree, resolver, robots)
        if self._describe:
            _read_canonical(page, tree, resolver)

        nofollow = "nofollow" in robots or "none" in robots
        if not (nofollow and self._obey_nofollow):
            labelled = self._track_anchors and not nofollow
            anchors, capped = self._anchors(
                tree, resolver, later, labelled and self._stores_anchors
            )
            page._find_links = partial(outlinks, anchors)
            if labelled and not self._stores_anchors:
                page._find_labelled_links = partial(self._labelled, page._markup, resolver, later)
            if capped:
                page.note_cut(self._links_cut)
        if cut:
            page.note_cut(TAGS_CUT)
        if self._extract_text:
            page.text = extract_text(tree, self._include, self._exclude)

    def _anchors(
        self, tree: LexborHTMLParser, resolver: Resolver, later: str | None, with_text: bool
    ) -> tuple[Anchors, bool]:
        nodes = tree.tags("a") + tree.tags("area")
        anchors, capped = collect(
            nodes, resolver, self._max_links, obey_nofollow=self._obey_nofollow, with_text=with_text
        )
        frames = tree.tags("frame") if tree.body is None else []
        sources = filter(None, (frame.attributes.get("src") for frame in frames))
        for url in [later, *map(resolver.resolve, sources)]:
            if url and len(anchors) < self._max_links:
                anchors.setdefault(url, [])
            elif url and url not in anchors:
                capped = True
        return anchors, capped

    def _labelled(self, markup: bytes, resolver: Resolver, later: str | None) -> list[Outlink]:
        return outlinks(self._anchors(parse_visible(markup), resolver, later, True)[0], ())

    def _read_meta(
        self, page: Page, tree: LexborHTMLParser, resolver: Resolver, robots: set[str]
    ) -> str | None:
        """Returns the target of a refresh that is only a link."""
        refresh = None
        described = {}
        for node in reversed(tree.tags("meta")):
            attributes = node.attributes
            if not (content := attributes.get("content")):
                continue
            name = (attributes.get("name") or attributes.get("property") or "").strip().lower()
            if name in {"description", "keywords", "og:description"}:
                described[name] = " ".join(content.split())
            elif name == "robots" or name in self._agents:
                if self._obey_meta:
                    robots |= directives([content], self._agents)
            elif (attributes.get("http-equiv") or "").strip().lower() == "refresh":
                refresh = node
        if self._describe:
            if description := described.get("description") or described.get("og:description"):
                page.metadata["parse.description"] = [description]
            keywords = [word.strip() for word in described.get("keywords", "").split(",")]
            if any(keywords):
                page.metadata["parse.keywords"] = list(filter(None, keywords))
        if refresh is None or not self._follow_refresh:
            return None
        return self._read_refresh(page, refresh, resolver)

    def _read_refresh(self, page: Page, node: LexborNode, resolver: Resolver) -> str | None:
        match = _REFRESH.match(node.attributes["content"] or "")
        href = match and (match[2] or match[3] or match[4] or "").strip()
        target = resolver.resolve(href) if href else None
        if not match or target is None or target == normalize(page.url):
            return None
        delay = float(match[1].partition(".")[0] or 0)
        if delay > self._max_delay or _is_inside(node, "noscript"):
            return target
        page.refresh = target
        return None


def _is_inside(node: LexborNode, tag: str) -> bool:
    parent = node.parent
    while parent is not None and parent.tag != tag:
        parent = parent.parent
    return parent is not None


def _base(tree: LexborHTMLParser, url: str) -> str:
    for node in tree.tags("base"):
        if "href" in (attributes := node.attributes):
            return resolve(url, attributes["href"] or "") or url
    return url


def _title(tree: LexborHTMLParser) -> str:
    for node in tree.tags("title")[:100]:
        if not _is_inside(node, "svg"):
            return " ".join(node.text().split())
    return ""


def _read_canonical(page: Page, tree: LexborHTMLParser, resolver: Resolver) -> None:
    for node in tree.tags("link"):
        attributes = node.attributes
        if "canonical" in (attributes.get("rel") or "").lower().split():
            href = (attributes.get("href") or "").strip()
            if href and (url := resolver.resolve(href)):
                page.metadata["canonical"] = [url]
                return
