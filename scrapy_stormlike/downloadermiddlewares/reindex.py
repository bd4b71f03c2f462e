"""Keeps a 304 from hiding a page that the index needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy.exceptions import NotConfigured

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.pipelines.index_writer import IndexWriter
from scrapy_stormlike.settings.indexing import INDEX_URL
from scrapy_stormlike.sinks.indexers.changes import VALIDATORS
from scrapy_stormlike.sinks.indexers.claims import Mark
from scrapy_stormlike.sinks.indexers.mapping import FieldMapping
from scrapy_stormlike.sinks.indexers.receipts import Receipt
from scrapy_stormlike.utils.urls.redaction import SECRETS

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler


class ReindexMiddleware(Component):
    """Lets a request be conditional only if the index holds its page as it is now mapped."""

    def __init__(self, crawler: Crawler) -> None:
        if not INDEX_URL(crawler.settings):
            raise NotConfigured
        self._layout = FieldMapping(crawler.settings).layout
        self._writer = Runtime.of(crawler).shared(IndexWriter)

    async def process_request(self, request: Request) -> None:
        visit = visit_of(request)
        if visit.row and VALIDATORS in visit.private and not await self._is_indexed(visit.row):
            visit.private.pop(VALIDATORS, None)

    async def _is_indexed(self, row: UrlRecord) -> bool:
        receipt = Receipt.read(row.url, row.private)
        if receipt.layout != self._layout:
            return False
        if SECRETS and any(SECRETS.conceal(ref.key) != ref.key for ref in receipt.documents):
            return False  # It was written before the secret in its URL was known.
        if not (receipt.documents and self._writer.indexer.readable):
            return True
        marks = await self._writer.marks_at_hand(receipt.documents)
        return all(
            ref in marks and Mark.read(marks[ref]).covers(row.key, digest)
            for ref, digest in receipt.documents.items()
        )
