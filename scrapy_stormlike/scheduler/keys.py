"""The keys under which an own spider's requests are stored."""

import uuid
from collections import Counter
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.request import RequestFingerprinter

from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.utils.urls import canonical, digest

_MOST_STARTS_COUNTED = 100_000


class RequestKeys:
    def __init__(self, crawler: Crawler) -> None:
        self._fingerprinter: Any = crawler.request_fingerprinter
        self._keys_by_url = type(self._fingerprinter) is RequestFingerprinter
        self._starts: Counter[str] = Counter()

    def is_plain(self, request: Request) -> bool:
        return self._keys_by_url and request.method == "GET" and not request.body

    def fingerprint(self, request: Request) -> str:
        """Tells requests apart as the project's fingerprinter does, at less cost."""
        if not self._keys_by_url:
            return digest("fingerprint", self._fingerprinter.fingerprint(request).hex())
        url = request.url if request.meta.get("verbatim_url") else canonical(request.url)
        if self.is_plain(request):
            return digest(url)
        return digest(request.method, url, request.body.hex())

    def forget_starts(self) -> None:
        """Give the next start requests the keys that the first ones had."""
        self._starts.clear()

    def unique(
        self, request: Request, parent: ScheduledVisit | None, run: int, is_start: bool
    ) -> tuple[str, str]:
        """A key and a turn that are the same when the parent is replayed after a crash."""
        fingerprint = self.fingerprint(request)
        if is_start:
            if len(self._starts) >= _MOST_STARTS_COUNTED:
                # Forgetting the counts must not hand out a key twice.
                self._starts = Counter({"": self._starts[""] + 1})
            self._starts[fingerprint] += 1
            count = f"{self._starts['']}.{self._starts[fingerprint]}"
            return digest("start", fingerprint, count), str(run)
        if parent is None:
            return uuid.uuid4().hex, str(run)
        repeats = parent.repeats[fingerprint] = parent.repeats.get(fingerprint, 0) + 1
        key = digest(parent.row.key, fingerprint, str(repeats))
        return key, f"{run}.{parent.row.private.get('visits', 0)}"
