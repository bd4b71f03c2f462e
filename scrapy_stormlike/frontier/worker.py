"""One worker's frontier: the loops that tie its buffers to the store."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import Any

from scrapy_stormlike.errors import StormlikeError
from scrapy_stormlike.frontier import records
from scrapy_stormlike.frontier.commits import flush, outcome_of
from scrapy_stormlike.frontier.dispatch import Dispatcher, Stats
from scrapy_stormlike.frontier.link import StoreLink
from scrapy_stormlike.frontier.pulse import Pulse
from scrapy_stormlike.frontier.records import Run, Worker
from scrapy_stormlike.frontier.seeding import SeedHosts
from scrapy_stormlike.frontier.seen import SeenCache
from scrapy_stormlike.frontier.supply import POLL, Supply
from scrapy_stormlike.policy.pacing import Pacer
from scrapy_stormlike.policy.places import Places
from scrapy_stormlike.policy.transitions import Schedule, Transitions
from scrapy_stormlike.settings import crawl, politeness
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.stores.base import Store

logger = logging.getLogger(__name__)

_COMMIT_EVERY = 0.25
_MAX_UNSTORED_VISITS = 100
_REST = 0.004
_STOP_PATIENCE = 10.0
_LONGEST_SEEN = 600.0


class Frontier:
    """Call `open` first, and `drain` and `close` last."""

    dispatcher: Dispatcher
    supply: Supply

    def __init__(
        self,
        settings: Source,
        link: StoreLink,
        pacer: Pacer,
        stats: Stats,
        *,
        sinks: Collection[Callable[[], Any]],
        wake: Callable[[], None],
        abort: Callable[[], None],
    ) -> None:
        self._settings, self._link, self._pacer, self._stats = settings, link, pacer, stats
        self._sinks, self._wake, self._abort = sinks, wake, abort
        self._continuous = crawl.CONTINUOUS(settings)
        self._lease = crawl.LEASE(settings)
        self._ttl = round(self._lease * 1000)
        self.transitions = Transitions(settings)
        self.seen = SeenCache(crawl.SEEN_CACHE_SIZE(settings))
        self.seeds = SeedHosts()
        self.me = Worker.of_this_process()
        self.run = Run()
        self.failed = False
        self.committing_since: float | None = None
        self._offset = 0.0
        self._quiet = False
        self._stopping = False
        self._peer_busy_at = 0.0
        self._renewed_at = self._aged_at = time.monotonic()
        self._beat_pulse = Pulse()
        self._room = asyncio.Event()
        self._loops: dict[str, asyncio.Task[None]] = {}

    def now(self) -> int:
        """The store's time."""
        return round(time.monotonic() * 1000 + self._offset)

    def _set_clock(self, store: Store) -> None:
        before = time.monotonic()
        self._offset = store.now() - before * 1000

    def _schedule(self, rows: int) -> Schedule:
        run = self.run
        places = Places(run.generation, rows)
        return Schedule(run.number, run.started, self._continuous, places, self.now)

    async def open(self, profile: records.Profile) -> None:
        def join(store: Store) -> tuple[int, bool]:
            interval = self.transitions.intervals.default
            self.run = records.join_run(
                store, self.me, self._ttl, continuous=self._continuous, interval=interval
            )
            self._set_clock(store)
            self.me.started = self.now()
            last = records.read_profile(store)
            if last.spider not in {"", profile.spider} and not (
                last.ready_made and profile.ready_made
            ):
                logger.warning(
                    "The spider %r takes over the URLs of the spider %r, as they share one "
                    "STORMLIKE_CRAWL. Give each its own, unless the spider was renamed.",
                    profile.spider,
                    last.spider,
                )
            records.write_profile(store, profile)
            self.seeds.refresh(store)
            return sum(store.summary(self.now()).statuses.values()), store.selective

        rows, selective = await self._link.call(join)
        self.dispatcher = dispatcher = Dispatcher(
            self._pacer,
            self._schedule(rows),
            self._stats,
            self._wake,
            budget=politeness.HOST_BUDGET(self._settings),
            max_unstored=_MAX_UNSTORED_VISITS,
        )
        self.supply = Supply(
            self._settings, self._link, dispatcher, self.seeds, self.me.name, selective=selective
        )
        self._start("commit", self._commit, dispatcher.commit_pulse, _COMMIT_EVERY)
        self._start("supply", self._resupply, dispatcher.supply_pulse, POLL)
        self._start("beat", self._beat, self._beat_pulse, min(1.0, self._lease / 6))

    def _start(
        self, name: str, step: Callable[[], Awaitable[None]], pulse: Pulse, period: float
    ) -> None:
        async def loop() -> None:
            while not self._stopping and not self.failed:
                await self._guarded(step())
                await asyncio.sleep(_REST)
                await pulse.wait(period)

        self._loops[name] = asyncio.create_task(loop())

    async def _guarded(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        """Stop the crawl, and mark nothing more as done."""
        if not self.failed:
            self.failed = True
            logger.error(
                "The crawl stops here, and will resume from its last commit: %s",
                error,
                exc_info=None if isinstance(error, StormlikeError) else error,
            )
            self._room.set()
            self._abort()

    def has_work(self) -> bool:
        """Whether anything is due or in flight, here or on another worker."""
        if self.dispatcher.is_busy():
            self._quiet = False
        return self._continuous or not self._quiet

    async def wait_for_room(self) -> None:
        while self.dispatcher.is_full() and not self.failed:
            self._room.clear()
            self.dispatcher.commit_pulse.poke()
            await self._room.wait()

    async def _commit(self) -> None:
        dispatcher, transitions = self.dispatcher, self.transitions
        if not dispatcher.group:
            return
        group = dispatcher.begin_commit()
        self.committing_since = time.monotonic()
        await flush(self._sinks, lambda: time.monotonic() > self._link.give_up_at)
        if self.failed:
            return
        schedule, owned = dispatcher.schedule, set(self.supply.owned)
        group.outcomes = [
            (ticket.row, outcome_of(ticket, transitions, schedule))
            for ticket in group.finished
            if not ticket.per_process and not (ticket.handed_back and ticket.in_memory)
        ]
        began = time.monotonic()
        await self._link.call(
            lambda store: group.write(store, transitions, schedule, self.seeds, owned)
        )
        self.committing_since = None
        if dispatcher.end_commit():
            self.supply.claim_at = 0.0
        if self.supply.exhausted:
            for row in (*group.added, *group.changed):
                self.supply.exhausted.pop(row.host, None)
        visited = Counter(t.status for t in group.finished if not t.handed_back)
        self.me.visits += visited.total()
        self._stats.inc_value("stormlike/store/commits")
        self._stats.inc_value("stormlike/store/commit_ms", round(1000 * (time.monotonic() - began)))
        self._stats.inc_value("stormlike/store/known", len(group.found) - len(group.added))
        self._stats.inc_value("stormlike/seen/misses", len(group.found))
        self._stats.inc_value("stormlike/status/DISCOVERED", len(group.added))
        for status, count in visited.items():
            self._stats.inc_value(f"stormlike/status/{status}", count)
        self._quiet = False
        self._room.set()
        dispatcher.supply_pulse.poke()
        self._wake()

    async def _resupply(self) -> None:
        had_hosts = bool(self.supply.owned)
        await self.supply.step()
        if self.supply.owned:
            self._quiet = False
        elif (had_hosts or self.me.busy) and not self.dispatcher.is_busy():
            self._beat_pulse.poke()

    def _is_idle(self) -> bool:
        return not self.dispatcher.is_busy() and not self.supply.owned

    async def _beat(self) -> None:
        supply, me = self.supply, self.me
        if time.monotonic() - self._renewed_at >= self._lease / 3:
            self._renewed_at = time.monotonic()
            await supply.renew(list(supply.owned.values()))
        me.busy, me.hosts, me.wants = self.dispatcher.is_busy(), len(supply.owned), supply.wanted()
        me.hungry = supply.came_up_short and not supply.selective
        heartbeat, skip, was_idle = replace(me), set(supply.exhausted), self._is_idle()
        number, cutoff, visits = self.run.number, self.dispatcher.schedule.cutoff(), me.visits

        def beat(store: Store) -> tuple[list[Worker], Run, bool]:
            self._set_clock(store)
            # Peers first: one that is idle by now has stored all that it found.
            peers = records.beat(store, heartbeat, self._ttl)
            run = records.keep_run_open(store, number, busy=heartbeat.busy)
            self.seeds.refresh(store)
            return peers, run, self._continuous or store.pending(cutoff, skip)

        peers, run, pending = await self._link.call(beat)
        if run.number > number:
            self.run = run
            self.dispatcher.schedule = self._schedule(0)
            self.seen.clear()
            pending = True
        supply.review(peers)
        # Hosts that fail in turn must not keep a run going for ever.
        supply.claim_parked = pending or not supply.came_up_short
        self._age_seen()
        self._report()
        peers_busy = self._are_busy(peers)
        self._quiet = was_idle and self._is_idle() and me.visits == visits
        self._quiet &= supply.came_up_short and not pending and not peers_busy
        if self._quiet:
            self._wake()
        elif was_idle and not peers:
            asyncio.get_running_loop().call_later(POLL, self._beat_pulse.poke)

    def _are_busy(self, peers: Collection[Worker]) -> bool:
        if any(peer.busy for peer in peers):
            self._peer_busy_at = time.monotonic()
            return True
        # What they added since we last looked may be ours to fetch.
        exhausted = self.supply.exhausted
        outdated = [host for host, at in exhausted.items() if at < self._peer_busy_at]
        for host in outdated:
            del exhausted[host]
        return bool(outdated)

    def _age_seen(self) -> None:
        """In a continuous run, a request that is yielded again an interval later must get by."""
        lifetime = min(_LONGEST_SEEN, self.transitions.intervals.default / 4)
        if self._continuous and time.monotonic() - self._aged_at > lifetime:
            self._aged_at = time.monotonic()
            self.seen.age()

    def buffered(self) -> int:
        queues = self.dispatcher.queues.values()
        return sum(len(queue.rows) + len(queue.recrawls) + len(queue.waiting) for queue in queues)

    def _report(self) -> None:
        self._stats.set_value("stormlike/buffer/urls", self.buffered())
        self._stats.set_value("stormlike/buffer/uncommitted", self.dispatcher.uncommitted())
        self._stats.set_value("stormlike/buffer/seen", self.seen.size)
        self._stats.set_value("stormlike/seen/hits", self.seen.hits)
        self._stats.set_value("stormlike/buffer/hosts", len(self.supply.owned))
        self._stats.set_value("stormlike/buffer/in_flight", self.dispatcher.open_tickets)

    def lose_patience(self) -> None:
        """The crawl is closing, so an outage may hold it up only a little longer."""
        self._link.give_up_at = min(self._link.give_up_at, time.monotonic() + _STOP_PATIENCE)

    async def drain(self) -> None:
        """Hand back what waits and commit what is finished, while the sinks are still open."""
        self.lose_patience()
        self._stopping = True
        dispatcher = self.dispatcher
        for pulse in (dispatcher.commit_pulse, dispatcher.supply_pulse, self._beat_pulse):
            pulse.poke()

        async def finish() -> None:
            await asyncio.gather(*self._loops.values())
            for queue in dispatcher.queues.values():
                while queue.waiting:
                    dispatcher.hand_back(queue.waiting.pop())
            if not self.failed:
                await self._commit()

        try:
            await asyncio.wait_for(self._guarded(finish()), 3 * _STOP_PATIENCE)
        except TimeoutError:
            self.fail(StormlikeError("a sink or the status store did not answer in time"))

    async def close(self) -> None:
        """Give up the hosts, and end the run if it is over."""
        is_over = not (self.failed or self._continuous or self.dispatcher.is_busy())

        def leave(store: Store) -> None:
            if is_over:
                records.end_run(store, self.me, self.run.number)
            records.leave(store, self.me)

        try:
            await self.supply.release(list(self.supply.owned.values()))
            await self._link.call(leave)
        except StormlikeError as error:
            logger.warning("This worker's hosts stay leased until their time is up: %s", error)
        self._report()
