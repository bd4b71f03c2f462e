"""Waiting out this machine's own trouble, for which no page is to blame."""

from __future__ import annotations

import asyncio
import errno
import logging
import re
import socket
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy.resolver import dnscache
from twisted.internet.error import DNSLookupError

from scrapy_stormlike.core.component import Component
from scrapy_stormlike.core.frontier.queues import ScheduledVisit
from scrapy_stormlike.core.runtime import Runtime, visit_of
from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.fetching.dns import resolve
from scrapy_stormlike.fetching.politeness import ROBOTS_TXT_KEY, Politeness
from scrapy_stormlike.fetching.refusals import Postponed
from scrapy_stormlike.settings.crawl import CONTINUOUS, MAX_WAIT
from scrapy_stormlike.utils.exhaustion import causes, error_number, shortage
from scrapy_stormlike.utils.urls import host_of

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

logger = logging.getLogger(__name__)

_NO_ROUTE = "no route to the network"
_NO_DNS = "no DNS"
_RESERVED_NAME = re.compile(r"(^|\.)(invalid|test|localhost|example(\.(com|net|org))?)\.?$")
_WAIT_AT_START = 10.0
_LONGEST_PAUSE = 5.0
_REMINDER = 30.0


class OutageMiddleware(Component):
    """Sees a failure before the retry middleware does, so it costs the request no attempt.

    Whether the network or one host is gone is told by the hosts that answered last.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._stats = crawler.stats
        self._runtime = Runtime.of(crawler)
        self._politeness = self._runtime.shared(Politeness)
        self._max_wait = MAX_WAIT(crawler.settings)
        self._continuous = CONTINUOUS(crawler.settings)
        self._address = ""
        self._names: deque[str] = deque(maxlen=3)
        self._probe: asyncio.Task[bool] | None = None
        self._since: float | None = None
        self._reminded = -_REMINDER

    def process_response(self, request: Request, response: Response) -> Response:
        if response.ip_address is not None:
            self._since, self._address = None, str(response.ip_address)
            if (name := _peer(request)) != self._address and name not in self._names:
                self._names.append(name)
        return response

    async def process_exception(self, request: Request, exception: Exception) -> Request | None:
        trouble = await self._trouble(request, exception)
        if trouble is None:
            return None
        was_never_online = trouble in {_NO_ROUTE, _NO_DNS} and not self._address
        if was_never_online and ROBOTS_TXT_KEY in request.meta and self._politeness.pacer.parks:
            return None  # Its host is left for the next run, which blames no page either.
        now = time.monotonic()
        self._since = since = self._since or now
        if self._has_waited_enough(now - since):
            if self._runtime.frontier is None:
                return None
            self._runtime.frontier.fail(StormlikeError(f"this machine has {trouble}."))
        elif now - self._reminded > _REMINDER:
            self._reminded = now
            logger.warning("This machine has %s, so requests wait: %s", trouble, exception)
        self._stats.inc_value(f"stormlike/waited/{trouble}")
        pause = min(_LONGEST_PAUSE, 0.5 + (now - since) / 2)
        await self._politeness.wait_out(request, pause, f"this machine has {trouble}")
        if isinstance(visit := visit_of(request), ScheduledVisit) and visit.downloading:
            raise Postponed(trouble)
        request.dont_filter = True
        return request

    def _has_waited_enough(self, seconds: float) -> bool:
        most = self._max_wait if self._address else min(self._max_wait, _WAIT_AT_START)
        return seconds > most and not self._continuous

    async def _trouble(self, request: Request, error: Exception) -> str | None:
        peer, chain = _peer(request), causes(error)
        numbers = set(map(error_number, chain))
        if ":" in peer and numbers & {errno.EADDRNOTAVAIL, errno.ENETUNREACH}:
            return None  # Many networks have no IPv6, and waiting will not bring it.
        if lack := shortage(error):
            return lack
        if numbers & {errno.EADDRINUSE, errno.EADDRNOTAVAIL}:
            return "no local port or address"
        if numbers & {errno.ENETUNREACH, errno.ENETDOWN}:
            return None if self._address and _has_route(self._address) else _NO_ROUTE
        if any(isinstance(cause, DNSLookupError) for cause in chain):
            return _lack_of_sockets() or (None if await self._has_dns(peer) else _NO_DNS)
        return None

    async def _has_dns(self, name: str) -> bool:
        if not self._names:
            # A crawl that has got on without names must not wait for them.
            if self._address or _RESERVED_NAME.search(name):
                return True
            return await asyncio.to_thread(_gets_a_reply, name)
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(_any_resolves(list(self._names)))
        return await asyncio.shield(self._probe)


def _peer(request: Request) -> str:
    return host_of(request.meta.get("proxy") or request.url)


async def _any_resolves(names: list[str]) -> bool:
    for name in names:
        dnscache.pop(name, None)
        with suppress(DNSLookupError):
            return bool(await resolve(name))
    return False


def _gets_a_reply(name: str) -> bool:
    """Scrapy's error does not tell a name that does not exist from a silent name server."""
    try:
        socket.gethostbyname(name)
    except (OSError, ValueError) as error:
        return error_number(error) != socket.EAI_AGAIN
    return True


def _lack_of_sockets() -> str | None:
    """A resolver that cannot open one only says that it found nothing."""
    try:
        socket.socket().close()
    except OSError as error:
        return shortage(error)
    return None


def _has_route(address: str) -> bool:
    """Connecting a datagram socket asks the routing table, and sends nothing."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            return not probe.connect_ex((address, 80))
    except OSError:
        return False
