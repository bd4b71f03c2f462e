"""What a crawl would make of one page, found out in a crawl that stores nothing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import Settings

from scrapy_stormlike.addon.oneoff import run_one_off
from scrapy_stormlike.core.frontier.seeding import SeedHosts
from scrapy_stormlike.core.policy.metadata import MetadataRules
from scrapy_stormlike.core.runtime import METADATA_KEY, Runtime
from scrapy_stormlike.document import Document, document_of, parse_response, set_language
from scrapy_stormlike.downloadermiddlewares.addresses import AddressGuard
from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.parsefilters.shared import parse_filters
from scrapy_stormlike.parsing import Page
from scrapy_stormlike.pipelines.parsefilter import filter_document
from scrapy_stormlike.settings.parsing import DETECT_LANGUAGE, LANGUAGE_THRESHOLD
from scrapy_stormlike.urlfilters import Rejection
from scrapy_stormlike.urlfilters.outlinks import Outlinks
from scrapy_stormlike.urlfilters.shared import url_filters
from scrapy_stormlike.utils.urls import redact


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

    async def work(crawler: Crawler) -> Preview:
        response = await _response(crawler, seed, saved)
        seeds.expect(response.url)
        return await _examine(crawler, response, seeds, allowed_domains)

    return run_one_off(spider, settings, work)


async def _response(crawler: Crawler, seed: Outlink, saved: SavedPage | None) -> Response:
    request = Request(seed.url, meta={METADATA_KEY: seed.metadata, "is_start_request": True})
    if saved is not None:
        headers = {"Content-Type": saved.content_type} if saved.content_type else {}
        return Response(seed.url, body=saved.body, headers=headers, request=request)
    Runtime.of(crawler).shared(AddressGuard).allow(seed.url)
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
    result = Preview(document, [document_of(Document, part) for part in page.subdocuments])
    if DETECT_LANGUAGE(settings):
        for each in [document, *result.subdocuments]:
            set_language(each, LANGUAGE_THRESHOLD(settings))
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
