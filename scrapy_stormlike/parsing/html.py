"""Reading HTML."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from selectolax.lexbor import LexborHTMLParser, LexborNode

from scrapy_stormlike.core import limits
from scrapy_stormlike.core.policy.metadata import MetadataRules
from scrapy_stormlike.model import Cut, Outlink
from scrapy_stormlike.parsing.byline import byline
from scrapy_stormlike.parsing.content import keep_main
from scrapy_stormlike.parsing.directives import directives
from scrapy_stormlike.parsing.furniture import is_beside_content
from scrapy_stormlike.parsing.language import Clues
from scrapy_stormlike.parsing.links import Collected, Resolver, collect, outlinks
from scrapy_stormlike.parsing.nesting import MAX_TAGS, TAGS_CUT, defuse
from scrapy_stormlike.parsing.optouts import POLICY, RESERVATION
from scrapy_stormlike.parsing.page import Page
from scrapy_stormlike.parsing.refresh import RefreshReader
from scrapy_stormlike.parsing.relations import leads_to_page
from scrapy_stormlike.parsing.shells import LONGEST_NOTICE, is_shell
from scrapy_stormlike.parsing.text import PlainText, plain_text, short_text, unhyphenated
from scrapy_stormlike.parsing.visibility import Elements, ancestor, parse, show
from scrapy_stormlike.settings import parsing as declared
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.indexing import INDEX_URL
from scrapy_stormlike.settings.scope import WIDE_DISCOVERY
from scrapy_stormlike.utils.urls import resolve

_EMBEDDED = {"frame": "src", "iframe": "src", "embed": "src", "object": "data"}
_NOT_PROSE = ["pre, code, kbd, samp, tt, var, nav, header, footer, aside, select, button"]
_NOT_PROSE += ["[role=navigation], [translate=no], :not(p) > a[href]"]
_NOT_PROSE += [".highlight, .hljs, .code, .code-block, .cm-editor, .CodeMirror, .monaco-editor"]
_PARAGRAPHS_SAMPLED = 16
_AMPLE_SAMPLE = 1000
_MOST_HEADINGS = 500
_LONGEST_HEADING = 300
_NO_MAIN = Cut("no main content found", "all its visible text was kept", allowed=True)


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
        self._main_only = declared.TEXT(settings) == "main"
        self._gathers_headings = bool(INDEX_URL(settings))
        self._as_markdown = None
        if declared.TEXT_FORMAT(settings) == "markdown":
            from scrapy_stormlike.parsing.markdown import markdown

            self._as_markdown = markdown
        include, exclude = declared.TEXT_INCLUDE(settings), declared.TEXT_EXCLUDE(settings)
        self._extractor = PlainText(include, exclude)
        self._prose_extractor = PlainText(include, [*exclude, *_NOT_PROSE])
        self._is_wide = WIDE_DISCOVERY(settings)
        self._refreshes = RefreshReader(settings)

    def read(
        self, page: Page, markup: bytes, charset: str, robots: set[str], later: str | None
    ) -> None:
        """Fill in `page` from its UTF-8 `markup`, and add its directives to `robots`.

        `later` is where a slow `Refresh` header leads.
        """
        page._markup, cut = defuse(markup)
        # Not `page.tree`, since extracting the text uses this one up.
        tree, elements, inline_cut = _parse(page._markup)
        resolver = Resolver(_base(elements, page.url), charset)
        page.title = _title(elements)
        later = self._read_meta(page, tree, elements, resolver, robots) or later
        if self._describe:
            _read_canonical(page, elements, resolver)

        nofollow = "nofollow" in robots or "none" in robots
        if nofollow and self._obey_nofollow:
            page._nofollow = len(tree.css("a[href], area[href]"))
        else:
            labelled = self._track_anchors and not nofollow
            anchors, capped, page._nofollow = self._anchors(
                tree, elements, resolver, later, labelled and self._stores_anchors
            )
            page._find_links = partial(outlinks, anchors)
            if labelled and not self._stores_anchors:
                page._find_labelled_links = partial(self._labelled, page._markup, resolver, later)
            if capped:
                page.note_cut(self._links_cut)
        if cut or inline_cut:
            page.note_cut(TAGS_CUT)
        if self._extract_text:
            self._read_text(page, page._markup, tree, elements, resolver)

    def _read_text(
        self,
        page: Page,
        markup: bytes,
        tree: LexborHTMLParser,
        elements: Elements,
        resolver: Resolver,
    ) -> None:
        show(tree, elements)
        parts = self._extractor.select(tree)
        # Where the user's selectors match, they say what the main content is.
        is_whole = bool(parts) and parts[0].tag == "body"
        if self._main_only and is_whole and not keep_main(tree, page):
            tree, elements, _ = _parse(markup)
            show(tree, elements)
            parts = self._extractor.select(tree)
            if any(part.text(strip=True) for part in parts):
                page.note_cut(_NO_MAIN)
        if self._gathers_headings:
            page.headings = _headings(parts)
        marked = self._as_markdown and unhyphenated(self._as_markdown(parts, resolver))
        has_pre = bool(elements("pre") and tree.tags("pre"))
        is_prose = self._main_only and not has_pre
        is_as_parsed = is_whole and not (self._main_only or self._as_markdown)
        inline = elements.inline() if is_as_parsed else None
        page.text = text = unhyphenated(plain_text(parts, inline, has_pre=has_pre))
        if len(page.text) <= LONGEST_NOTICE and elements("script") and not page.refresh:
            page.is_shell = is_shell(markup)
        root = tree.root.attributes if tree.root else {}
        page._clues = Clues(
            page.text,
            root.get("lang") or root.get("xml:lang") or "",
            "" if self._prose_extractor.include else _paragraphs(tree),
            (lambda: text) if is_prose else partial(self._prose, markup, page.url, page.title),
        )
        if marked:
            page._formats, page.text = (marked, page.text), marked

    def _prose(self, markup: bytes, url: str, title: str) -> str:
        tree, elements, _ = _parse(markup)
        show(tree, elements)
        if self._main_only and not self._extractor.include:
            keep_main(tree, Page(url, title=title, _markup=markup))
        return unhyphenated(self._prose_extractor.extract(tree))

    def _anchors(
        self,
        tree: LexborHTMLParser,
        elements: Elements,
        resolver: Resolver,
        later: str | None,
        with_text: bool,
    ) -> Collected:
        nodes = elements("a", "area")
        for node in elements("script", "style") if with_text else ():
            if ancestor(node, "a") is not None:
                node.remove(recursive=False)
        anchors, capped, marked = collect(
            nodes, resolver, self._max_links, obey_nofollow=self._obey_nofollow, with_text=with_text
        )
        embedded = (
            node.attributes.get(_EMBEDDED[tag]) for tag in _EMBEDDED for node in elements(tag)
        )
        links = (node.attributes for node in elements("link")) if self._is_wide else ()
        related = (link.get("href") for link in links if leads_to_page(link, self._obey_nofollow))
        sources = filter(None, [*embedded, *related])
        for url in [later, *map(resolver.resolve, sources)]:
            if url and len(anchors) < self._max_links:
                anchors.setdefault(url, ())
            elif url and url not in anchors:
                capped = True
        return Collected(anchors, capped, marked)

    def _labelled(self, markup: bytes, resolver: Resolver, later: str | None) -> list[Outlink]:
        tree, elements, _ = _parse(markup)
        return outlinks(self._anchors(tree, elements, resolver, later, True).anchors)

    def _read_meta(
        self,
        page: Page,
        tree: LexborHTMLParser,
        elements: Elements,
        resolver: Resolver,
        robots: set[str],
    ) -> str | None:
        """Returns the target of a refresh that is only a link."""
        refresh = None
        described = {}
        for node in reversed(elements("meta")):
            attributes = node.attributes
            if not (content := attributes.get("content")):
                continue
            name = (attributes.get("name") or attributes.get("property") or "").strip().lower()
            if name == "robots" or name in self._agents:
                asked = directives([content], self._agents)
                page._opt_outs.add_directives(asked)
                if self._obey_meta:
                    robots |= asked
            elif (attributes.get("http-equiv") or "").strip().lower() == "refresh":
                refresh = node
            elif name:
                described[name] = " ".join(content.split())
            elif attributes.get("itemprop") == "datePublished" and not is_beside_content(node):
                described["datepublished"] = content
        page._opt_outs.declare(described.get(RESERVATION), described.get(POLICY))
        page.published, page.author = byline(tree, elements, described, page._markup or b"")
        if self._describe:
            if description := described.get("description") or described.get("og:description"):
                page.metadata["parse.description"] = [description]
            keywords = [word.strip() for word in described.get("keywords", "").split(",")]
            if any(keywords):
                page.metadata["parse.keywords"] = list(filter(None, keywords))
        if refresh is None or page.refresh:
            return None
        return self._read_refresh(page, refresh, resolver)

    def _read_refresh(self, page: Page, node: LexborNode, resolver: Resolver) -> str | None:
        refresh = self._refreshes.read(node.attributes["content"] or "", page.url, resolver)
        if refresh is None:
            return None
        if not refresh.is_prompt or ancestor(node, "noscript") is not None:
            return refresh.target
        page.refresh = refresh.target
        return None


def _parse(markup: bytes) -> tuple[LexborHTMLParser, Elements, bool]:
    """The tree with the bodies of its inline frames, and whether those were cut."""
    tree, elements = parse(markup)
    frames = [frame for frame in elements("iframe") if frame.attributes.get("srcdoc")]
    room = MAX_TAGS - markup.count(b"<") if frames else 0
    for frame in frames:
        source = defuse((frame.attributes["srcdoc"] or "").encode())[0]
        if (room := room - source.count(b"<")) < 0:
            break
        body = parse(source)[0].body
        if body is not None and "hidden" not in frame.attributes:
            frame.insert_after(body)
    return tree, Elements(tree) if frames else elements, room < 0


def _headings(parts: list[LexborNode]) -> list[str]:
    nodes = [node for part in parts for node in part.css("h1, h2, h3, h4, h5, h6")]
    texts = (" ".join(unhyphenated(short_text(node)).split()) for node in nodes[:_MOST_HEADINGS])
    return list(dict.fromkeys(text for text in texts if 0 < len(text) <= _LONGEST_HEADING))


def _paragraphs(tree: LexborHTMLParser) -> str:
    nodes = tree.tags("p")
    sample = nodes[:: len(nodes) // _PARAGRAPHS_SAMPLED + 1]
    half = " ".join([node.text() for node in sample[::2]])
    return half if len(half) >= _AMPLE_SAMPLE else " ".join([node.text() for node in sample])


def _base(elements: Elements, url: str) -> str:
    for node in elements("base"):
        if "href" in (attributes := node.attributes):
            return resolve(url, attributes["href"] or "") or url
    return url


def _title(elements: Elements) -> str:
    for node in elements("title")[:100]:
        if ancestor(node, "svg") is None:
            return " ".join(unhyphenated(node.text()).split())
    return ""


def _read_canonical(page: Page, elements: Elements, resolver: Resolver) -> None:
    for node in elements("link"):
        attributes = node.attributes
        if "canonical" in (attributes.get("rel") or "").lower().split():
            href = (attributes.get("href") or "").strip()
            if href and (url := resolver.resolve(href)):
                page.metadata["canonical"] = [url]
                return
