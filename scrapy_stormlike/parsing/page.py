"""What is known of a page once it has been parsed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, TypeAlias

from selectolax.lexbor import LexborHTMLParser

from scrapy_stormlike.core import limits
from scrapy_stormlike.model import Cut, Metadata, Outlink, flag, to_metadata
from scrapy_stormlike.parsing.language import Clues
from scrapy_stormlike.parsing.links import Unseen
from scrapy_stormlike.parsing.optouts import OptOuts
from scrapy_stormlike.utils.urls import resolve

PageKind: TypeAlias = Literal["html", "sitemap", "feed", "document", "other"]

TRUNCATED = "parse.truncated"
"""The metadata key that names the limit at which a page was cut."""

_TRUNCATED_FOR = {
    limits.DAMAGE: "damage",
    limits.ENTRIES: "links",
    limits.LINKS: "links",
    limits.SIZE: "size",
    limits.TAGS: "tags",
    limits.TEXT: "text",
}


@dataclass(eq=False)
class Page:
    """One parsed page. Parse filters may change its title, text, metadata and outlinks."""

    url: str
    body: bytes = field(default=b"", repr=False)
    content_type: str = ""
    kind: PageKind = "other"
    title: str = ""
    text: str = field(default="", repr=False)
    metadata: Metadata = field(default_factory=dict)
    refresh: str | None = None
    """Where a prompt refresh leads, which makes the page a redirection."""
    is_shell: bool = False
    """Whether it is empty until its scripts have run."""
    subdocuments: list[Page] = field(default_factory=list)
    follow: bool = True
    """Whether the outlinks are followed."""
    parse_ms: float = 0.0
    cuts: list[Cut] = field(default_factory=list, repr=False)
    published: str | None = None
    author: str | None = None
    headings: list[str] = field(default_factory=list, repr=False)
    """Those in `text`. They are gathered only for an index."""
    _opt_outs: OptOuts = field(default_factory=OptOuts, repr=False)
    _formats: tuple[str, str] | None = field(default=None, repr=False)
    """The text as it was read, in Markdown and plain."""
    _particulars: str = field(default="", repr=False)
    """Text outside the main content that tells it from pages with the same, as a job's place."""
    _clues: Clues | None = field(default=None, repr=False)
    """What its markup tells of its language."""
    _nofollow: int = field(default=0, repr=False)
    """How many of its links are no outlinks, since they or the page say `nofollow`."""
    _markup: bytes | None = field(default=None, repr=False)
    """The HTML behind `tree` and `dom`, as UTF-8."""
    _find_links: Callable[[Unseen], list[Outlink]] | None = field(default=None, repr=False)
    """Builds the outlinks, but only those that are picked."""
    _find_labelled_links: Callable[[], list[Outlink]] | None = field(default=None, repr=False)
    """Builds them all with their anchor texts, where `_find_links` spares itself those."""

    @cached_property
    def outlinks(self) -> list[Outlink]:
        if self._find_labelled_links:
            return self._find_labelled_links()
        return self._find_links(iter) if self._find_links else []

    def new_outlinks(self, unseen: Unseen = iter) -> list[Outlink]:
        """The outlinks to follow, without spending anything on known URLs."""
        if not self.follow:
            return []
        if self._find_links and "outlinks" not in vars(self):
            return self._find_links(unseen)
        new = set(unseen([link.url for link in self.outlinks]))
        # A date can make a known URL due again.
        return [
            link
            for link in self.outlinks
            if link.url in new or "sitemap.lastModified" in link.metadata
        ]

    @cached_property
    def tree(self) -> LexborHTMLParser | None:
        """The page for CSS selectors."""
        return None if self._markup is None else LexborHTMLParser(self._markup)

    @cached_property
    def dom(self) -> Any:
        """The page for XPath: lxml's `html` element, or None."""
        if self.tree is None:
            return None
        from lxml import html

        # lexbor has mended the markup as a browser would. lxml alone drops what follows </html>.
        mended = (self.tree.html or "<html>").encode()
        parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
        return html.document_fromstring(mended, parser)

    @property
    def plain_text(self) -> str:
        """`text` without Markdown's marks and link targets."""
        return self._formats[1] if self._formats and self._formats[0] == self.text else self.text

    @property
    def is_text_file(self) -> bool:
        """Its title is made up, from its text or else its name."""
        return self.kind == "document" and self.content_type.startswith("text/")

    @property
    def content_hash(self) -> str:
        """The same for pages that have the same text, wherever they are and in either format."""
        return sha256(self.plain_text.encode(errors="surrogatepass")).hexdigest()

    @property
    def is_trimmed(self) -> bool:
        """Whether the download was cut."""
        metadata = self.metadata
        return any(key.endswith("http.trimmed") and flag(metadata, key) for key in metadata)

    def note_cut(self, cut: Cut) -> None:
        if cut.cause == limits.DAMAGE and self.is_trimmed:
            return  # The cut of the download says why it breaks off.
        if cut not in self.cuts:
            self.cuts.append(cut)
        if cut.cause in _TRUNCATED_FOR:
            self.metadata[TRUNCATED] = [_TRUNCATED_FOR[cut.cause]]

    def add_outlink(self, href: str, metadata: Mapping[str, Any] | None = None) -> None:
        """A further link to follow, resolved against `url`. What is no web link is left out."""
        if url := resolve(self.url, href):
            self.outlinks.append(Outlink(url, to_metadata(metadata or {})))

    def add_subdocument(self, url: str) -> Page:
        """A further document to index. It starts empty and inherits nothing."""
        self.subdocuments.append(Page(url, kind="document"))
        return self.subdocuments[-1]
