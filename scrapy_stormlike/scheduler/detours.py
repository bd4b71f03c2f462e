"""Redirects by way of a page that renews a cookie, and then sends its visitor back."""

from __future__ import annotations

from dataclasses import dataclass, field

from scrapy_stormlike.model import UrlRecord, UrlState

_MOST_TARGETS = 200
_MOST_WAITING = 100


@dataclass(slots=True)
class _Target:
    waiting: dict[str, UrlRecord] = field(default_factory=dict)
    leads_back: bool = False


class Detours:
    """Such a page is fetched once for all that were sent to it meanwhile, and returns to one."""

    def __init__(self) -> None:
        self._targets: dict[str, _Target] = {}

    def leads_back(self, key: str) -> bool:
        return key in self._targets and self._targets[key].leads_back

    def note(self, source: UrlRecord, target: UrlRecord) -> list[UrlRecord]:
        """Take in a temporary redirect. Return the pages that it leaves behind."""
        if (here := self._targets.get(source.key)) and here.waiting.pop(target.key, None):
            stranded, here.waiting, here.leads_back = list(here.waiting.values()), {}, True
            return stranded
        there = self._targets[target.key] = self._targets.pop(target.key, _Target())
        if len(there.waiting) < _MOST_WAITING and source.key != target.key:
            private = UrlState(via=[*target.private["via"], target.url])
            there.waiting[source.key] = UrlRecord(
                source.key, source.host, source.url, metadata=source.metadata, private=private
            )
        if len(self._targets) > _MOST_TARGETS:
            del self._targets[next(iter(self._targets))]
        return []
