"""The steps by which a worker starts over once it has noticed a rollback of the store."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from scrapy_stormlike.core.frontier import records, rollback
from scrapy_stormlike.core.frontier.config import CrawlConfig
from scrapy_stormlike.core.frontier.connection import StoreConnection
from scrapy_stormlike.core.frontier.dispatch import Dispatcher
from scrapy_stormlike.core.frontier.joining import Entry
from scrapy_stormlike.core.frontier.leases import LeaseManager
from scrapy_stormlike.core.frontier.seeding import SeedHosts
from scrapy_stormlike.stores.base import Store

logger = logging.getLogger(__name__)


@dataclass
class Recovery:
    conn: StoreConnection
    dispatcher: Dispatcher
    leases: LeaseManager
    mark: rollback.Mark
    me: records.Worker
    config: CrawlConfig
    seeds: SeedHosts
    entry: Entry
    has_had_peers: bool = False
    last_beat: rollback.LastBeat | None = None
    _is_under_way: bool = False

    def _report(self) -> None:
        logger.warning(
            "The status store has come back with older data. The pages that it has lost are "
            "fetched again, so their items may repeat. URLs that were injected meanwhile must be "
            "injected again."
        )
        self.dispatcher.stats.inc_value("stormlike/store/rollbacks")

    def note_beat(self, at: int) -> None:
        if last_beat := self.last_beat:
            last_beat.write(at)

    def notice_earlier(self, folder: Path) -> None:
        """Such a store loses no page to a new process, but it has forgotten the last requests."""
        entry, self.last_beat = self.entry, rollback.LastBeat(folder)
        if entry.stood_still and self.last_beat.is_after(entry.run.joined_at - entry.stood_still):
            self._report()
            self.leases.assume_requests_until(self.dispatcher.clock())

    async def step(self, run: Callable[[], records.Run]) -> bool:
        """Return True once the store is repaired, and `start()` is to run again."""
        dispatcher, leases, mark, me = self.dispatcher, self.leases, self.mark, self.me
        if not self._is_under_way:
            self._is_under_way = True
            dispatcher.restarts += 1
            self._report()
        if not rollback.let_go(dispatcher):
            return False
        await leases.release(list(leases.owned.values()))

        def repair(store: Store) -> bool:
            mark.is_lost = False
            mark.check(store)
            mark.advance(store)
            store.expire(me.name)
            rollback.restore_run(store, run(), replays=self.entry.how == "replay")
            self.seeds.forget_what_is_stored()
            ttl = self.config.lease_ms
            if has_peers := self.has_had_peers or bool(records.beat(store, replace(me), ttl)):
                rollback.disown_requests(store, me.name)
            return has_peers

        has_peers = await self.conn.call(repair)
        # Another worker may not have noticed yet that it has lost its hosts.
        leases.assume_requests_until(dispatcher.clock() + self.config.lease * has_peers)
        leases.reconsider()
        self._is_under_way = False
        return True
