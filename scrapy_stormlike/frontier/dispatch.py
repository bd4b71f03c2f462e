"""Which request goes next, and the life of its ticket. No I/O happens here."""

from __future__ import annotations

import logging
import math
import time
from bisect import insort
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from scrapy_stormlike.frontier.commits import Group
from scrapy_stormlike.frontier.pulse import Pulse
from scrapy_stormlike.frontier.queues import HostQueue, Ticket, Turns
from scrapy_stormlike.model import Row, Status
from scrapy_stormlike.policy.pacing import Pacer
from scrapy_stormlike.policy.places import LOWEST_PRIORITY
from scrapy_stormlike.policy.transitions import OVER_BUDGET, Schedule

logger = logging.getLogger(__name__)

_WEIGHTY = ("seed", "lastmod")
"""What makes a discovery worth more than a plain link to the same URL."""
_COMMIT_VISITS = 70
_COMMIT_ROWS = 2_000
_MAX_UNSTORED_ROWS = 20_000


class Stats(Protocol):
    def inc_value(self, key: str, count: int = 1, start: int = 0) -> None: ...

    def set_value(self, key: str, value: object) -> None: ...


class Dispatcher:
    def __init__(
        self,
        pacer: Pacer,
        schedule: Schedule,
        stats: Stats,
        wake: Callable[[], None],
        *,
        budget: int,
        max_unstored: int,
        concurrent_requests: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.clock = clock
        self.pacer = pacer
        self.schedule = schedule
        self.stats = stats
        self.budget = budget
        self.queues: dict[str, HostQueue] = {}
        self.turns = Turns()
        self.group = Group()
        """What the next commit writes. `writing` is what the one under way does."""
        self.writing = Group()
        self.commit_pulse = Pulse()
        self.supply_pulse = Pulse()
        self.needy: set[HostQueue] = set()
        """Queues that may need a refill or a release."""
        self.open_tickets = 0
        self.solo_tickets = 0
        """A solo worker's tickets that are not finished."""
        self.unleased: set[Ticket] = set()
        """Those that have left its queue, until their outcomes are stored."""
        self.dropped = 0
        """Requests in memory that were handed back, and so are in no queue."""
        self.downloading = 0
        self.starting = True
        """`start()` has not ended."""
        self.paused = True
        """No stored request goes yet, because a login may be about to be yielded."""
        self.hungry = True
        """The engine had room, and nothing was ready."""
        self.skipped_until = math.inf
        """When the first request in memory that was skipped as not due may go again."""
        self.logins = 0
        """Open tickets that must be done before any other goes."""
        self._concurrent_requests = concurrent_requests
        self.wake = wake
        self._max_unstored = max_unstored

    def queue(self, name: str) -> HostQueue:
        if (queue := self.queues.get(name)) is None:
            queue = self.queues[name] = HostQueue(name, self.pacer.pace(name))
        return queue

    def uncommitted(self) -> int:
        return len(self.group.finished) + len(self.writing.finished)

    def is_full(self) -> bool:
        rows = len(self.group.found) + len(self.writing.found)
        return self.uncommitted() >= self._max_unstored or rows >= _MAX_UNSTORED_ROWS

    def is_busy(self) -> bool:
        tickets = self.open_tickets + self.solo_tickets
        return bool(self.starting or tickets or self.group or self.writing)

    def has_incoming(self, queue: HostQueue) -> bool:
        """Whether discoveries that are not stored yet may be the queue's."""
        names = (queue.name, "")
        return not (self.group.hosts.isdisjoint(names) and self.writing.hosts.isdisjoint(names))

    def discover(self, row: Row, *, force: bool = False) -> None:
        group = self.group
        if row.key in group.found and not force and row.private.keys().isdisjoint(_WEIGHTY):
            return
        queue = self.queues.get(row.host)
        if queue is not None and queue.rows and self._goes_before(row, queue):
            group.outranking.add(row.host)
        group.found[row.key] = row
        group.hosts.add(row.host)
        if force:
            group.forced.add(row.key)
        if len(group.found) >= _COMMIT_ROWS:
            self.commit_pulse.poke()

    def _goes_before(self, row: Row, queue: HostQueue) -> bool:
        places, due, head = self.schedule.places, row.due or 0, queue.rows[0].due or 0
        if not places.is_current(head):
            return False
        # Where requests overlap, their exact order is not worth a commit for each page.
        return due < head if queue.pace.concurrency == 1 else places.outranks(due, head)

    def discover_in_memory(self, ticket: Ticket, *, force: bool = False) -> bool:
        """Have the store say whether it is a duplicate, and hold its parent until it is done."""
        key = ticket.row.key
        if key in self.group.found or key in self.writing.in_memory:
            return False
        queue = self.queues.get(ticket.row.host)
        if queue is not None and key in queue.open and not force:
            return False
        if ticket.parent is not None:
            ticket.parent.children += 1
        self.group.in_memory[key] = ticket
        self.discover(ticket.row, force=force)
        return True

    def admit(self, ticket: Ticket) -> None:
        """Queue a ticket whose request is in memory."""
        queue = self.queue(ticket.row.host)
        if (earlier := queue.open.get(ticket.row.key)) is not None:
            # A redirect has led back to a visit that is held up by that very redirect.
            earlier.handed_back = True
            self._close(earlier)
        self._open(queue, ticket)
        self.logins += ticket.per_process
        insort(queue.waiting, ticket, key=lambda waiting: -waiting.priority)
        self.touch(queue)
        self.supply_pulse.poke()

    def lease_tickets(self, queued: Iterable[Ticket]) -> None:
        """Take over from a solo worker's queue. Its stored requests are due in the store."""
        for ticket in self.unleased:
            ticket.solo, queue = False, self.queue(ticket.row.host)
            queue.downloading += ticket.downloading
            self.downloading += ticket.downloading
            if ticket.row.key not in queue.open:
                self._open(queue, ticket)
        for ticket in queued:
            ticket.solo = False
            if ticket.in_memory:
                self.logins -= ticket.per_process
                self.admit(ticket)
        self.unleased, self.solo_tickets = set(), 0

    def touch(self, queue: HostQueue) -> None:
        """Look at a queue again, since something about it has changed."""
        self.needy.add(queue)
        if queue.lease is not None and not queue.closing:
            self.turns.add(queue, max(self.clock(), queue.pace.next_time()))
            self.wake()

    def touch_all(self) -> None:
        for queue in self.queues.values():
            self.touch(queue)

    def next(self) -> Ticket | None:
        """A ticket that may be sent now."""
        if self.is_full():
            self.commit_pulse.poke()
            return None
        now = self.clock()
        while (queue := self.turns.pop(now)) is not None:
            if (
                queue.closing
                or not queue.holds_lease(now)
                or not queue.has_room(self._concurrent_requests)
            ):
                continue
            if (at := queue.pace.next_time()) > now:
                self.turns.add(queue, at)
            elif (ticket := self._take(queue)) is not None:
                assert queue.lease is not None
                ticket.lease, ticket.approaching = queue.lease.epoch, True
                queue.approaching += 1
                queue.downloading += 1
                self.downloading += 1
                self.turns.add(queue, now)
                return ticket
            elif self.has_incoming(queue) or queue.open:
                self._hurry(queue)
        if not self.hungry:
            self.hungry = True
            self.supply_pulse.poke()
        if self.group and not self.downloading and self.turns.next_time() is None:
            self.commit_pulse.poke()
        return None

    def _hurry(self, queue: HostQueue) -> None:
        """The host's turn has come, and what it is to be sent may lie in the next commit."""
        if self.has_incoming(queue) or not queue.downloading:
            self.commit_pulse.poke()

    def _take(self, queue: HostQueue) -> Ticket | None:
        waiting = next((t for t in queue.waiting if t.per_process or not self.logins), None)
        if waiting is None or (waiting.retried and queue.retried_last):
            queue.retried_last = False
            if (ticket := self._take_row(queue)) is not None or waiting is None:
                return ticket
        queue.waiting.remove(waiting)
        queue.retried_last = waiting.retried
        return waiting

    def _take_row(self, queue: HostQueue) -> Ticket | None:
        while (row := self._next_row(queue)) is not None:
            ticket = Ticket.for_row(row)
            ticket.queued_at = queue.read_at
            self._open(queue, ticket)
            if row.status is Status.DISCOVERED and self.budget:
                if queue.admitted >= self.budget:
                    self._cap(queue, ticket)
                    continue
                queue.admitted += 1
            queue.pace.heed(ticket.metadata)
            return ticket
        return None

    def _next_row(self, queue: HostQueue) -> Row | None:
        is_outranked = queue.name in self.group.outranking or queue.name in self.writing.outranking
        if self.paused or self.logins or is_outranked:
            return None
        queue.recrawl_next = not queue.recrawl_next
        use_recrawls = queue.recrawls and (queue.recrawl_next or not queue.rows)
        rows = queue.recrawls if use_recrawls else queue.rows
        if not queue.drained and len(rows) <= queue.batch // 2:
            self.needy.add(queue)
            if len(rows) <= 1:
                self.supply_pulse.poke()
        if not rows:
            return None
        schedule = self.schedule
        if not (queue.caught_up or schedule.continuous or schedule.places.is_current(rows[0].due)):
            if self.starting or self.has_incoming(queue) or queue.in_flight():
                return None
            queue.caught_up = True
        return rows.popleft()

    def _cap(self, queue: HostQueue, ticket: Ticket) -> None:
        assert queue.lease is not None
        if not queue.lease.state.get("capped"):
            queue.lease.state["capped"] = True
            logger.info("%s has used its budget of %d pages.", queue.name, self.budget)
        self.stats.inc_value("stormlike/budget/set_aside")
        ticket.row = replace(ticket.row, due=None, cause=OVER_BUDGET)
        self._store_unvisited(ticket)

    def note_approached(self, ticket: Ticket, *, rerouted: bool) -> None:
        """The request has passed the middlewares."""
        queue = self.queues[ticket.row.host]
        queue.proven, queue.rerouted = True, rerouted
        if rerouted:
            self.touch(queue)

    def note_sent(self, ticket: Ticket) -> None:
        queue = self.queues[ticket.row.host]
        queue.approaching -= ticket.approaching
        ticket.approaching = False
        if queue.has_room(self._concurrent_requests):
            self.touch(queue)

    def note_downloaded(self, ticket: Ticket) -> None:
        queue = self.queues[ticket.row.host]
        queue.approaching -= ticket.approaching
        ticket.approaching = False
        queue.downloading -= 1
        self.downloading -= 1
        self.touch(queue)
        if queue.pace.unsaved:
            self.supply_pulse.poke()

    def repeat(self, ticket: Ticket, *, last: bool = False) -> None:
        """Send the ticket's request again, next or after all else of its host."""
        queue = self.queues[ticket.row.host]
        if last and not ticket.in_memory:
            ticket.row = replace(ticket.row, due=self.schedule.places.next(LOWEST_PRIORITY))
            self.hand_back(ticket)
            return
        (queue.waiting.append if last or ticket.retried else queue.waiting.appendleft)(ticket)
        self.touch(queue)

    def hand_back(self, ticket: Ticket) -> None:
        """Leave the ticket's row due, for whoever holds the host next."""
        if ticket.row.status is Status.DISCOVERED and not (ticket.in_memory or ticket.solo):
            self.queues[ticket.row.host].admitted -= 1
        self.dropped += ticket.in_memory
        ancestor = ticket.parent
        while ancestor is not None:
            ancestor.handed_back, ancestor = True, ancestor.parent
        self._store_unvisited(ticket)

    def give_up(self, ticket: Ticket, cause: str) -> None:
        """Drop a request in memory. The visits that led to it are repeated after a while."""
        failed: Ticket | None = ticket
        while failed is not None:
            failed.status, failed.cause = Status.FETCH_ERROR, cause
            failed.private["again"] = 0
            failed = failed.parent
        self.finish(ticket)

    def _store_unvisited(self, ticket: Ticket) -> None:
        ticket.handed_back = True
        self.finish(ticket)

    def finish(self, ticket: Ticket) -> None:
        ticket.finished = True
        ticket.request = ticket.page = None
        self.solo_tickets -= ticket.solo
        if ticket.per_process:
            self.logins -= 1
            if not self.logins:
                self.touch_all()
        self.settle(ticket)
        if len(self.group.finished) >= _COMMIT_VISITS:
            self.commit_pulse.poke()

    def settle(self, ticket: Ticket | None) -> None:
        """Pass a ticket on to the commit, if it is finished and nothing holds it back."""
        while ticket is not None and ticket.finished and not ticket.children:
            family, ticket.settled = [ticket, *ticket.settled], []
            if ticket.in_family and ticket.parent is not None:
                ticket.parent.settled += family
            else:
                for member in family:
                    member.handed_back |= ticket.handed_back
                self.group.finished += family
            if (ticket := ticket.parent) is not None:
                ticket.children -= 1

    def _open(self, queue: HostQueue, ticket: Ticket) -> None:
        queue.open[ticket.row.key] = ticket
        self.open_tickets += 1

    def _close(self, ticket: Ticket) -> None:
        self.unleased.discard(ticket)
        queue = self.queues.get(ticket.row.host)
        if queue is not None and queue.open.get(ticket.row.key) is ticket:
            del queue.open[ticket.row.key]
            self.open_tickets -= 1
            self.touch(queue)

    def begin_commit(self) -> Group:
        self.writing, self.group = self.group, Group()
        return self.writing

    def end_commit(self) -> bool:
        """Take in what the commit wrote. Return whether it woke a host that we do not hold."""
        group, self.writing = self.writing, Group()
        for ticket in group.finished:
            self._close(ticket)
        woke_others = self._note_due_rows(group)
        for name in self.queues if "" in group.hosts else group.hosts:
            if (queue := self.queues.get(name)) is not None:
                self.touch(queue)
        for key, ticket in group.in_memory.items():
            if (row := group.admitted.get(key)) is not None:
                ticket.row, ticket.private = row, dict(row.private)
                self.admit(ticket)
                continue
            if key in group.not_due:
                self.stats.inc_value("stormlike/not_due")
                self.skipped_until = min(self.skipped_until, group.not_due[key])
            if ticket.parent is not None:
                ticket.parent.children -= 1
                self.settle(ticket.parent)
        return woke_others

    def _note_due_rows(self, group: Group) -> bool:
        woke_others = False
        cutoff = self.schedule.cutoff()
        handed_back = [after for before, after in group.outcomes if after.due == before.due]
        for rows, known in ((group.added, False), (group.changed, True), (handed_back, False)):
            for row in rows:
                if row.due is None or row.due > cutoff:
                    continue
                queue = self.queues.get(row.host)
                if queue is None or queue.lease is None:
                    woke_others = True
                    continue
                if known or (queue.rows and row.due < (queue.rows[-1].due or 0)):
                    queue.drop_buffers()
                else:
                    queue.note_change()
                self.needy.add(queue)
        return woke_others
