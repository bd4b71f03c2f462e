"""What a crawl would make of one page, found out in a crawl that stores nothing."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings, Settings, default_settings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.document import Document, parse_response
from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.filtering import parse_filters, url_filters
from scrapy_stormlike.frontier.seeding import SeedHosts
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.outlinks import Outlinks
from scrapy_stormlike.parsing import Page
from scrapy_stormlike.pipelines.parsefilter import filter_document
from scrapy_stormlike.policy.metadata import MetadataRules
from scrapy_stormlike.runtime import METADATA_KEY, Runtime
from scrapy_stormlike.settings.parsing import DETECT_LANGUAGE, LANGUAGE_THRESHOLD
from scrapy_stormlike.spider import StormSpider
from scrapy_stormlike.urlfilters import Rejection
from scrapy_stormlike.urls import host_of, redact

_STORING_NOTHING: dict[str, Any] = {
    "FEEDS": {},
    "FEED_URI": None,
    "HTTPCACHE_ENABLED": False,
    "ITEM_PIPELINES": {},
    "JOBDIR": None,
    "SCHEDULER": default_settings.SCHEDULER,
    "DUPEFILTER_CLASS": default_settings.DUPEFILTER_CLASS,
    "STORMLIKE_INDEX_URL": "",
    "STORMLIKE_WARC_DIR": "",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


@dataclass
class SavedPage:
    body: bytes
    content_type: str | None


@dataclass
class Preview:
    document: Document
    subdocuments: list[Document]
    outlinks: list[Outlink] = field(default_factory=list)
    rejected: list[tuple[str, Rejection]] = field(default_factory=list)


def preview(
    seed: Outlink,
    saved: SavedPage | None,
    spider: type[Spider],
    settings: Settings,
    seeds: SeedHosts,
    allowed_domains: Iterable[str],
) -> Preview:
    """Fetch `seed`, unless it is `saved`, with the settings of `spider`. This runs the reactor."""
    outcomes: list[Preview | Exception] = []

    # It stands in for the spider, whose own code may need arguments or have effects.
    class Previewer(StormSpider if issubclass(spider, StormSpider) else Spider):  # type: ignore[misc]
        name = getattr(spider, "name", None) or "parse"
        _stormlike_one_off = True

        @classmethod
        def update_settings(cls, settings: BaseSettings) -> None:
            spider.update_settings(settings)
            add_component(settings, "ADDONS", "scrapy_stormlike.Addon", 100)
            settings.setdict(_STORING_NOTHING, "cmdline")

        async def start(self) -> AsyncIterator[Any]:
            try:
                response = await _response(self.crawler, seed, saved)
                seeds.expect(response.url)
                outcomes.append(await _examine(self.crawler, response, seeds, allowed_domains))
            except Exception as error:
                outcomes.append(error)
            return
            yield

    process = AsyncCrawlerProcess(settings)
    crawl = process.crawl(Previewer)
    process.start()
    if crawl.done():
        crawl.result()
    if not outcomes:
        raise StormlikeError("The page was not parsed, since the command was stopped.")
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


async def _response(crawler: Crawler, seed: Outlink, saved: SavedPage | None) -> Response:
    request = Request(seed.url, meta={METADATA_KEY: seed.metadata, "is_start_request": True})
    if saved is not None:
        headers = {"Content-Type": saved.content_type} if saved.content_type else {}
        return Response(seed.url, body=saved.body, headers=headers, request=request)
    Runtime.of(crawler).seed_hosts.add(host_of(seed.url))
    assert crawler.engine is not None
    try:
        response = await crawler.engine.download_async(request)
    except Exception as error:
        reason = str(error) or type(error).__name__
        raise StormlikeError(redact(f"{seed.url} was not fetched: {reason}")) from None
    if response.status >= 300:
        raise StormlikeError(f"{redact(response.url)} answers with HTTP {response.status}.")
    return response


async def _examine(
    crawler: Crawler, response: Response, seeds: SeedHosts, allowed_domains: Iterable[str]
) -> Preview:
    runtime, settings = Runtime.of(crawler), crawler.settings
    document = await parse_response(response, crawler)
    page = filter_document(document, runtime.shared(parse_filters))
    result = Preview(document, [Document.from_page(part) for part in page.subdocuments])
    if DETECT_LANGUAGE(settings):
        for each in [document, *result.subdocuments]:
            each.detect_language(LANGUAGE_THRESHOLD(settings))
    chain = runtime.shared(url_filters)
    chain.on_rejection = lambda url, rejection: result.rejected.append((url, rejection))
    result.outlinks = _links(page, Outlinks(settings, chain, seeds, allowed_domains), settings)
    return result


def _links(page: Page, outlinks: Outlinks, settings: Settings) -> list[Outlink]:
    if page.refresh is None:
        return outlinks.of_page(page)
    page.metadata["_redirTo"] = [page.refresh]
    target = outlinks.redirect(page.refresh, page.url, page.metadata)
    inherited = MetadataRules(settings).inherited(page.url, page.metadata, deeper=False)
    return [Outlink(target, inherited)] if isinstance(target, str) else []
