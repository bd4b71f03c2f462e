"""The item that a parsed page becomes."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Self, TypeVar

from scrapy import signals

from scrapy_stormlike.core.runtime import Runtime, crawler_of, note_cut, visit_of
from scrapy_stormlike.errors import ParseError
from scrapy_stormlike.model import Cut, Metadata, Visit, first
from scrapy_stormlike.parsing import Page, Parser
from scrapy_stormlike.parsing.language import detect, detect_page
from scrapy_stormlike.parsing.parser import HEADERS_READ, Headers
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.parsing import DETECT_LANGUAGE, LANGUAGE_THRESHOLD

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from scrapy.http import Response


class _Origin:
    """What travels with a document without being one of its fields."""

    page: Page | None = None
    visit: Visit | None = None


@dataclass
class Document(_Origin):
    """A page as an item."""

    url: str
    """The URL that was fetched."""
    content_type: str = ""
    """The detected MIME type, such as `text/html`."""
    title: str = ""
    """Empty if it has none."""
    text: str = ""
    """Its text, as `STORMLIKE_TEXT` and `STORMLIKE_TEXT_FORMAT` say."""
    lang: str | None = None
    """An ISO 639 code, if the language can be told."""
    metadata: Metadata = field(default_factory=dict)
    """Names to lists of strings: from its seed, its fetch, the parser and the parse filters."""
    _: KW_ONLY
    content_hash: str = ""
    """The same for pages that have the same text."""
    published: str | None = None
    """In ISO 8601, if its markup says: a day, or a time in UTC."""
    author: str | None = None
    """Who wrote it, if its markup says."""
    fetched: str | None = None
    """In ISO 8601 and UTC."""
    opt_outs: list[str] = field(default_factory=list)
    """The ways in which it opts out of text and data mining, such as `noai`."""

    @classmethod
    def from_response(cls, response: Response, crawler: Crawler | None = None) -> Self:
        """Parse a response, with the settings of the crawler that fetched it.

        The crawl waits meanwhile, so prefer `from_response_async` where there are PDFs and the
        like. Raises ParseError.
        """
        crawler = crawler or crawler_of(response)
        visit = _visit_of(response)
        with _noting_cuts(crawler, visit):
            visit.page = _parser(crawler).parse(
                response.url, response.body, _headers(response), visit.metadata
            )
        return document_of(cls, visit.page, visit)._with_language(crawler)

    @classmethod
    async def from_response_async(cls, response: Response, crawler: Crawler | None = None) -> Self:
        """As `from_response`, but the crawl goes on while a slow file is read."""
        crawler = crawler or crawler_of(response)
        visit = await _parsed_visit(response, crawler)
        return document_of(cls, visit.page, visit)._with_language(crawler)

    def _with_language(self, crawler: Crawler | None) -> Self:
        settings: Source = {} if crawler is None else crawler.settings
        if DETECT_LANGUAGE(settings):
            set_language(self, LANGUAGE_THRESHOLD(settings))
        return self


D = TypeVar("D", bound=Document)
_HEADER_NAMES = {name.title().encode(): name for name in HEADERS_READ}


def document_of(kind: type[D], page: Page, visit: Visit | None = None) -> D:
    document = kind(page.url, page.content_type, page.title, page.text, None, page.metadata)
    document.page, document.visit = page, visit
    document.content_hash, document.opt_outs = page.content_hash, page._opt_outs.names
    document.published, document.author = page.published, page.author
    document.fetched = _timestamp(int(time.time()))
    return document


@lru_cache(1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def set_language(document: Document, threshold: float | None) -> None:
    """Set `lang`, and the metadata of that name, unless either is set already."""
    if document.lang:
        return
    document.lang = first(document.metadata, "lang")
    if document.lang:
        return
    page = document.page
    text = page.plain_text if page and page.text == document.text else document.text
    clues = page and page._clues
    # They say nothing of a text that a filter or pipeline has put in its place.
    if clues and clues.text == text:
        languages = detect_page(clues, threshold)
    else:
        languages = detect(text, threshold)
    if languages:
        document.lang, document.metadata["lang"] = languages[0], languages


async def parse_response(response: Response, crawler: Crawler) -> Document:
    """The response's document, whose language is left to the pipeline. Raises ParseError."""
    visit = await _parsed_visit(response, crawler)
    return document_of(Document, visit.page, visit)


async def _parsed_visit(response: Response, crawler: Crawler | None) -> Visit:
    visit = _visit_of(response)
    with _noting_cuts(crawler, visit):
        visit.page = await _parser(crawler).parse_async(
            response.url, response.body, _headers(response), visit.metadata
        )
    return visit


@contextmanager
def _noting_cuts(crawler: Crawler | None, visit: Visit) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        if error.cause:
            # Where the download was cut, that says better why the file cannot be read.
            why = visit.cuts[0][:2] if visit.cuts else (error.cause, error.message)
            note_cut(crawler, visit, Cut(*why))
        raise
    for cut in visit.page.cuts:
        note_cut(crawler, visit, cut)


def _visit_of(response: Response) -> Visit:
    return Visit(response.url) if response.request is None else visit_of(response.request)


def _headers(response: Response) -> Headers:
    headers = response.headers
    return {
        _HEADER_NAMES[key]: [value.decode("latin-1") for value in headers.getlist(key)]
        for key in headers.keys() & _HEADER_NAMES
    }


def _parser(crawler: Crawler | None) -> Parser:
    return _default_parser() if crawler is None else Runtime.of(crawler).shared(_build_parser)


@cache
def _default_parser() -> Parser:
    return Parser({})


def _build_parser(crawler: Crawler) -> Parser:
    parser = Parser(crawler.settings)
    crawler.signals.connect(parser.close, signals.engine_stopped)
    return parser
