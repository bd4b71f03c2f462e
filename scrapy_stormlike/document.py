"""The item that a parsed page becomes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

from scrapy import signals

from scrapy_stormlike.model import Metadata, Visit
from scrapy_stormlike.parsing import Page, Parser
from scrapy_stormlike.parsing.parser import HEADERS_READ, Headers
from scrapy_stormlike.runtime import Runtime, visit_of

if TYPE_CHECKING:
    from scrapy import Request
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
    content_type: str = ""
    title: str = ""
    text: str = ""
    lang: str | None = None
    metadata: Metadata = field(default_factory=dict)

    @classmethod
    def from_response(cls, response: Response, crawler: Crawler | None = None) -> Self:
        """Parse a response, with the settings of the crawler that fetched it."""
        crawler = crawler or _crawler_of(response)
        visit = _visit_of(response)
        page = _parser(crawler).parse(
            response.url, response.body, _headers(response), visit.metadata
        )
        visit.page = page
        return cls.from_page(page, visit)

    @classmethod
    def from_page(cls, page: Page, visit: Visit | None = None) -> Self:
        document = cls(page.url, page.content_type, page.title, page.text, None, page.metadata)
        document.page, document.visit = page, visit
        return document


async def parse_response(response: Response, crawler: Crawler) -> Document:
    """The response's document, whose language is left to the pipeline. Raises ParseError."""
    visit = _visit_of(response)
    visit.page = await _parser(crawler).parse_async(
        response.url, response.body, _headers(response), visit.metadata
    )
    return Document.from_page(visit.page, visit)


class CrawlerTracker:
    """An extension that lets `Document.from_response` find the crawler behind a response."""

    crawlers: WeakKeyDictionary[Request, Crawler] = WeakKeyDictionary()

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._note, signals.response_received)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _note(self, request: Request) -> None:
        self.crawlers[request] = self._crawler


def _crawler_of(response: Response) -> Crawler | None:
    if response.request is None:
        return None
    spider = getattr(response.request.callback, "__self__", None)
    return getattr(spider, "crawler", None) or CrawlerTracker.crawlers.get(response.request)


def _visit_of(response: Response) -> Visit:
    return Visit(response.url) if response.request is None else visit_of(response.request)


def _headers(response: Response) -> Headers:
    return {
        name: [value.decode("latin-1") for value in response.headers.getlist(name)]
        for name in HEADERS_READ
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
