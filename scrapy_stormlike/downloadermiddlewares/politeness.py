"""The last gate before the network: no request passes before its host is due."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, Self

from scrapy import signals
from scrapy.exceptions import IgnoreRequest

from scrapy_stormlike._internals.engine import download_slot, is_closing
from scrapy_stormlike.frontier.queues import Ticket
from scrapy_stormlike.frontier.seeding import address_of, quick_queue_namer
from scrapy_stormlike.model import Status
from scrapy_stormlike.policy.pacing import LONG_PAUSE, Pace, Pacer
from scrapy_stormlike.refusals import Postponed, Refused
from scrapy_stormlike.runtime import Runtime, current_visit, visit_of
from scrapy_stormlike.settings import politeness
from scrapy_stormlike.urls import host_of

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.core.downloader import Downloader
    from scrapy.crawler import Crawler
    from scrapy.http import Response

_SLOT = "download_slot"
_OUR_SLOT = "_stormlike_slot"
_LOOK_AGAIN = 1.0
_SWEEP_EVERY = 60.0


def chosen_slot(request: Request) -> str | None:
    """The download slot that the user gave the request, as against one that it inherited."""
    slot = request.meta.get(_SLOT)
    return None if slot is None or slot == request.meta.get(_OUR_SLOT) else str(slot)


def forget_slot(request: Request) -> None:
    """Redirects and copied `meta` carry the slot of another request's host."""
    if _OUR_SLOT in request.meta:
        if chosen_slot(request) is None:
            request.meta.pop(_SLOT, None)
        del request.meta[_OUR_SLOT]


class Politeness:
    """A crawler's paces, and the requests in flight. Shared through `Runtime.shared`."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        delay = getattr(crawler.spider, "download_delay", None)
        if delay is None or settings.getbool("AUTOTHROTTLE_ENABLED"):
            delay = settings.getfloat("DOWNLOAD_DELAY")
        self.pacer = Pacer(settings, delay, settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"))
        self._crawler = crawler
        self._runtime = Runtime.of(crawler)
        self._name = quick_queue_namer(settings)
        self._longest = politeness.MAX_CRAWL_DELAY(settings)
        self._cut_longer = politeness.MAX_CRAWL_DELAY_FORCE(settings)
        self._sent: dict[Request, tuple[str, Pace, float]] = {}
        self._lines: dict[str, tuple[asyncio.Lock, asyncio.Event]] = {}
        self._last_bytes: dict[Request, float] = {}
        self._times_bytes = False
        self._swept_at = time.monotonic()

    @property
    def _downloader(self) -> Downloader:
        assert self._crawler.engine is not None
        return self._crawler.engine.downloader

    def queue_of(self, request: Request) -> str:
        """Empty if only a DNS look-up can tell."""
        if (row := visit_of(request).row) is not None:
            return row.host
        # robots.txt and a page's media belong to the queue of the page.
        visit = current_visit.get()
        if visit and visit.row and host_of(visit.url) == host_of(request.url):
            return visit.row.host
        return chosen_slot(request) or self._name(request.url)

    def pace_of(self, request: Request) -> Pace:
        queue = self.queue_of(request) or address_of(host_of(request.url))
        return self.pacer.pace(queue)

    def obey_crawl_delay(self, request: Request, seconds: float | None) -> None:
        if seconds is not None and seconds > self._longest:
            if not self._cut_longer:
                raise Refused("crawl_delay", f"robots.txt asks for a Crawl-delay of {seconds:g} s")
            seconds = self._longest
        origin = "/".join(request.url.split("/", 3)[:3]).rpartition("@")[2]
        self.pace_of(request).set_crawl_delay(origin, seconds if seconds and seconds > 0 else None)

    def park(self, request: Request, seconds: float, reason: str) -> None:
        """Pause the request's host, and let the run end without it."""
        self.pace_of(request).pause(seconds, time.monotonic(), reason, park=True)

    async def wait_for_turn(self, name: str) -> bool:
        """Return False, at once, where the wait would hold up a run or a stop."""
        if name not in self._lines and self.pacer.pace(name).is_ready(time.monotonic()):
            return True
        line, answered = self._lines.setdefault(name, (asyncio.Lock(), asyncio.Event()))
        async with line:
            while not (pace := self.pacer.pace(name)).is_ready(now := time.monotonic()):
                wait = pace.next_time() - now
                if self._runtime.frontier is not None and pace.paused_until - now > LONG_PAUSE:
                    return False
                if wait > 10 * _LOOK_AGAIN and is_closing(self._crawler.engine):
                    return False
                answered.clear()
                # A middleware behind ours may have taken an answer away before we saw it.
                for request in self._sent.keys() - self._downloader.active:
                    self.note_end(request)
                wait = min(wait, _LOOK_AGAIN) if wait > 0 else _LOOK_AGAIN
                timer = asyncio.get_running_loop().call_later(wait, answered.set)
                await answered.wait()
                timer.cancel()
        return True

    def note_sent(self, request: Request, name: str) -> None:
        self.note_end(request)
        pace = self.pacer.pace(name)
        if chosen_slot(request) is None:
            request.meta[_SLOT] = request.meta[_OUR_SLOT] = name
        delay, concurrency = self.pacer.slot_limits(name)
        if pace.delay < delay or pace.concurrency != concurrency:
            slot = download_slot(self._downloader, request)
            slot.concurrency = pace.concurrency
            if pace.delay < min(delay, slot.delay):
                slot.delay = pace.delay
                slot.close()  # This only cancels its timer, which was set for the longer delay.
        if pace.delay and not self._times_bytes:
            self._times_bytes = True
            self._crawler.signals.connect(self._note_bytes, signals.bytes_received)
        now = time.monotonic()
        pace.note_sent(now)
        self._sent[request] = (name, pace, now)
        if now - self._swept_at > _SWEEP_EVERY:
            self._sweep(now)

    def _note_bytes(self, request: Request) -> None:
        if request in self._sent:
            self._last_bytes[request] = time.monotonic()

    def note_end(self, request: Request, *, answered: bool = False) -> None:
        """The request is no longer in flight, if it ever was."""
        if (sent := self._sent.pop(request, None)) is None:
            return
        name, pace, at = sent
        # On a busy loop an answer gets here well after its last bytes, and would stretch the delay.
        last_bytes = self._last_bytes.pop(request, None)
        pace.note_answered(at, last_bytes if answered and last_bytes else time.monotonic())
        if (slot := self._downloader.slots.get(request.meta.get(_SLOT, ""))) is not None:
            pace.throttle = slot.delay if slot.delay != self.pacer.slot_limits(name)[0] else 0
        if name in self._lines:
            self._lines[name][1].set()
        frontier = self._runtime.frontier
        if frontier is not None and (queue := frontier.dispatcher.queues.get(name)) is not None:
            frontier.dispatcher.touch(queue)

    def _sweep(self, now: float) -> None:
        self._swept_at = now
        held = self._runtime.frontier.dispatcher.queues if self._runtime.frontier else {}
        for name, pace in list(self.pacer.paces.items()):
            if name not in held and not pace.active and pace.next_time() < now - _SWEEP_EVERY:
                del self.pacer.paces[name]
        self._lines = {name: line for name, line in self._lines.items() if line[0].locked()}


class PolitenessMiddleware:
    """Under our scheduler an early request goes back to its queue. Any other waits here."""

    def __init__(self, crawler: Crawler) -> None:
        self._runtime = Runtime.of(crawler)
        self._politeness = self._runtime.shared(Politeness)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        visit, frontier, politeness = visit_of(request), self._runtime.frontier, self._politeness
        if isinstance(visit, Ticket) and visit.approaching and frontier is not None:
            if not frontier.dispatcher.may_send(visit, time.monotonic()):
                visit.postponed = True
                return request
            politeness.note_sent(request, visit.row.host)
            frontier.dispatcher.note_sent(visit)
        elif host := host_of(request.url):
            name = politeness.queue_of(request) or await asyncio.to_thread(address_of, host)
            politeness.pacer.pace(name).heed(visit.metadata)
            if not await politeness.wait_for_turn(name):
                raise self._give_up(request, name)
            politeness.note_sent(request, name)
        return None

    @staticmethod
    def _give_up(request: Request, name: str) -> IgnoreRequest:
        """The page that needed this request is tried again later."""
        if (visit := current_visit.get()) is not None and visit.status is Status.FETCHED:
            visit.status, visit.cause = Status.FETCH_ERROR, "needs a paused host"
        is_robots_txt = request.meta.get("dont_obey_robotstxt")
        return (Postponed if is_robots_txt else IgnoreRequest)(f"{name} is not due for a while.")

    def process_response(self, request: Request, response: Response) -> Response:
        self._politeness.note_end(request, answered=True)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._politeness.note_end(request)
