"""Recording a batch run's downloads, and answering a replay from that record."""

from __future__ import annotations

import base64
import json
import logging
from hashlib import blake2b
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.http import Headers, HtmlResponse, JsonResponse, Response, TextResponse, XmlResponse
from twisted.internet.ssl import Certificate

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.fetching.journal import Journal
from scrapy_stormlike.fetching.slots import SLOT_KEYS
from scrapy_stormlike.settings.archiving import WARC_DIR
from scrapy_stormlike.utils.urls import domain_of, host_of

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

logger = logging.getLogger(__name__)

_FILE = "journal-1"
_CLASSES = {
    c.__name__: c for c in (Response, TextResponse, HtmlResponse, XmlResponse, JsonResponse)
}
_REFUSALS = {401, 403, 407, 408, 429}
_SET_BY_ANY_DOWNLOAD = {*SLOT_KEYS, "download_latency"}


class _Miss(NamedTuple):
    key: bytes
    variant: bytes
    meta_keys: set[str]


def _hashed(size: int, *parts: object) -> bytes:
    return blake2b(ascii(parts).encode(), digest_size=size).digest()


def _dump(request: Request, response: Response) -> bytes:
    certificate = response.certificate
    head = {
        "class": type(response).__name__,
        "url": response.url if response.url != request.url else None,
        "status": response.status,
        "headers": [
            [name.decode("latin-1"), [value.decode("latin-1") for value in values]]
            for name, values in response.headers.items()
        ],
        "protocol": response.protocol,
        "address": response.ip_address and str(response.ip_address),
        "certificate": isinstance(certificate, Certificate)
        and base64.b64encode(certificate.dump()).decode(),
        "latency": request.meta.get("download_latency"),
    }
    return b"%s\n%s" % (json.dumps(head).encode(), response.body)


def _load(request: Request, data: bytes) -> Response:
    line, _, body = data.partition(b"\n")
    head = json.loads(line)
    headers = {name: [v.encode("latin-1") for v in values] for name, values in head["headers"]}
    certificate: Any = head["certificate"] or None
    request.meta["download_latency"] = head["latency"]
    return _CLASSES[head["class"]](
        head["url"] or request.url,
        status=head["status"],
        headers=Headers(headers, encoding="latin-1"),
        body=body,
        protocol=head["protocol"],
        ip_address=head["address"] and ip_address(head["address"]),
        certificate=certificate and Certificate.load(base64.b64decode(certificate)),
    )


class JournalMiddleware(Component):
    """Sits just before `PolitenessMiddleware`, so a hit skips the delay and nothing else."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler, self._runtime = crawler, Runtime.of(crawler)
        self._journal: Journal | None = None
        self._is_opened = self._replays = False
        self._failures = _REFUSALS | set(map(int, settings.getlist("RETRY_HTTP_CODES")))
        self._has_jars = settings.getbool("COOKIES_ENABLED")
        self._misses: WeakKeyDictionary[Request, _Miss] = WeakKeyDictionary()
        self._fresh_cookies: set[tuple[str, str, bytes]] = set()
        self._unarchived: list[list[tuple[bytes, bytes, bytes]]] = []
        if WARC_DIR(settings):
            self._unarchived = [[], []]
            self._runtime.flushers.append(self._add_archived)
        crawler.signals.connect(self._close, signals.spider_closed)

    def _open(self) -> None:
        self._is_opened = True
        if (run := self._runtime.run) is not None and run.may_replay:
            try:
                self._journal, self._replays = Journal(run.folder / _FILE), run.replays
            except OSError as error:
                logger.warning("There is no journal, so a resume would fetch all again: %s", error)

    def _close(self) -> None:
        if self._journal is not None:
            self._journal.close()
            self._journal = None

    def process_request(self, request: Request) -> Response | None:
        if not self._is_opened:
            self._open()
        if self._journal is None or not request.url.startswith("http"):
            return None
        visit = visit_of(request)
        # A browser's answer comes with live objects, and with cookies that only it holds.
        if request.meta.get("playwright"):
            return None
        key, variant = self._key(request), self._variant(request)
        is_login = isinstance(visit, ScheduledVisit) and visit.per_process
        if self._replays and not is_login:
            # A request that was deduplicated is the only one with its fingerprint.
            exact = visit.row is None or "once" in visit.row.private
            if (data := self._journal.take(key, variant, exact=exact)) is not None:
                self._count("hits")
                return self._without_stale_cookies(request, _load(request, data))
            self._count("misses")
        self._misses[request] = _Miss(b"" if is_login else key, variant, set(request.meta))
        return None

    def _key(self, request: Request) -> bytes:
        fingerprint = self._crawler.request_fingerprinter.fingerprint(request)
        return _hashed(16, fingerprint, request.meta.get("cookiejar"))

    def _variant(self, request: Request) -> bytes:
        """What else may decide the answer, less what depends on the order of the downloads."""
        from_jar = self._has_jars and not request.meta.get("dont_merge_cookies")
        skipped = (b"Referer", b"Cookie") if from_jar else (b"Referer",)
        headers = sorted(pair for pair in request.headers.items() if pair[0] not in skipped)
        proxy = request.meta.get("proxy")
        return _hashed(8, request.url, request.body, headers, request.cookies, proxy)

    def process_response(self, request: Request, response: Response) -> Response:
        if self._journal is None or (miss := self._misses.pop(request, None)) is None:
            return response
        if self._replays:
            cookies = response.headers.getlist(b"Set-Cookie")
            self._fresh_cookies.update(self._cookie(request, line) for line in cookies)
        if miss.key and self._can_be_replayed(request, response, miss):
            entry = miss.key, miss.variant, _dump(request, response)
            if self._unarchived:
                self._unarchived[-1].append(entry)
            else:
                self._add(*entry)
        return response

    def _can_be_replayed(self, request: Request, response: Response, miss: _Miss) -> bool:
        return (
            response.status < 500
            and response.status not in self._failures
            and _CLASSES.get(type(response).__name__) is type(response)
            and not response.flags
            and request.meta.keys() - miss.meta_keys <= _SET_BY_ANY_DOWNLOAD
        )

    def _add(self, key: bytes, variant: bytes, data: bytes) -> None:
        if self._journal is not None and not self._journal.add(key, variant, data):
            self._count("left_out")

    def _add_archived(self) -> None:
        """A hit is not archived, so a response enters the journal a flush after the archive."""
        for entry in self._unarchived.pop(0):
            self._add(*entry)
        self._unarchived.append([])

    @staticmethod
    def _cookie(request: Request, line: bytes) -> tuple[str, str, bytes]:
        domain = domain_of(host_of(request.url), private=True)
        return repr(request.meta.get("cookiejar")), domain, line.partition(b"=")[0].strip()

    def _without_stale_cookies(self, request: Request, response: Response) -> Response:
        """An old answer must not end the session that this process has begun."""
        if self._fresh_cookies and (lines := response.headers.pop(b"Set-Cookie", None)):
            kept = [x for x in lines if self._cookie(request, x) not in self._fresh_cookies]
            if kept:
                response.headers.setlist(b"Set-Cookie", kept)
        return response

    def _count(self, name: str) -> None:
        self._crawler.stats.inc_value(f"stormlike/journal/{name}")
