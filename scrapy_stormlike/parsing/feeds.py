"""Reading RSS and Atom feeds."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator
from typing import Any

from scrapy_stormlike.core import limits
from scrapy_stormlike.model import Cut, Metadata, Outlink, first, flag, iso
from scrapy_stormlike.parsing import mime, xml
from scrapy_stormlike.parsing.charset import charset_of, to_utf8
from scrapy_stormlike.parsing.page import Page
from scrapy_stormlike.parsing.workers import Workers
from scrapy_stormlike.settings import parsing as declared
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.utils.urls import resolve

MAX_SIZE = 64 * 1024 * 1024
_BATCH_SIZE = 500_000

_SIZE_CUT = limits.fixed_cut(limits.SIZE, MAX_SIZE, "bytes, the most for a feed")
_ENTRY_TAG = re.compile(
    rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<(/?)(?:\w+:)?(?:item|entry)(?:\s[^<>]*+)?>",
    re.S,
)


class FeedReader:
    def __init__(self, settings: Source, workers: Workers) -> None:
        self._workers = workers
        self._sniff = declared.FEED_SNIFF(settings)
        self._max_age = declared.FEED_MAX_AGE(settings)

    def accepts(self, page: Page) -> bool:
        if first(page.metadata, "isFeed"):
            return flag(page.metadata, "isFeed")
        return self._sniff and page.content_type in {mime.RSS, mime.ATOM}

    def entries(self, page: Page, content_type: str) -> list[dict[str, Any]]:
        """Each has `link`, `title`, `description` and `published`, in epoch milliseconds."""
        body, is_whole = b"", True
        try:
            for piece in xml.chunks(page.body, MAX_SIZE, _SIZE_CUT):
                body += piece
        except xml.LimitReached as limit:
            page.note_cut(limit.cut)
            is_whole = False
        markup = to_utf8(body, charset_of(body, content_type))
        entries = []
        for batch in _batches(markup):
            feed = self._workers.call(
                "feed parsing", "scrapy_stormlike.parsing.formats.feed:read", batch, url=page.url
            )
            for cut in map(Cut._make, feed["cuts"]):
                if cut.allowed or is_whole:
                    page.note_cut(cut)
            page.title = feed["title"]
            entries += feed["entries"]
        return entries

    def read(self, page: Page, content_type: str) -> None:
        page.metadata["isFeed"] = ["true"]
        oldest = (time.time() - self._max_age) * 1000
        links: dict[str, Outlink] = {}
        for entry in self.entries(page, content_type):
            url = resolve(page.url, entry["link"])
            if url and url not in links and (entry["published"] or math.inf) >= oldest:
                metadata: Metadata = {
                    f"feed.{name}": [entry[name]]
                    for name in ("title", "description")
                    if entry[name]
                }
                if entry["published"] is not None:
                    metadata["feed.publishedDate"] = [iso(entry["published"])]
                links[url] = Outlink(url, metadata)
        page.outlinks = list(links.values())


def _batches(markup: bytes) -> Iterator[bytes]:
    """A large feed as several small ones, each of which is read well within a worker's limits."""
    tags = [tag for tag in _ENTRY_TAG.finditer(markup) if tag[1] is not None]
    ends = [tag.end() for tag in tags if tag[1]]
    if not ends or tags[0].start() + len(markup) - ends[-1] > _BATCH_SIZE:
        yield markup
        return
    start = tags[0].start()
    head, tail = markup[:start], markup[ends[-1] :]
    for end in ends[:-1]:
        if end - start >= _BATCH_SIZE:
            yield head + markup[start:end] + tail
            start = end
    yield head + markup[start:]
