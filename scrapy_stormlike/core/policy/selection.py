"""The part of a crawl that one worker fetches."""

from __future__ import annotations

from typing import Protocol

from scrapy_stormlike.model import Metadata, UrlRecord


class Scope(Protocol):
    """A further condition. It is false while it leaves nothing out."""

    def takes_host(self, queue: str) -> bool: ...

    def takes(self, row: UrlRecord) -> bool: ...


class Selection:
    """Conditions on `status`, `host` or metadata keys, all of which must hold."""

    def __init__(self, conditions: Metadata) -> None:
        self._conditions = [
            (key.removeprefix("-"), frozenset(values), not key.startswith("-"))
            for key, values in conditions.items()
        ]
        self.scope: Scope | None = None

    def __bool__(self) -> bool:
        return bool(self._conditions or self.scope)

    def takes_host(self, host: str) -> bool:
        if self.scope and not self.scope.takes_host(host):
            return False
        return all(
            (host in values) is wanted for key, values, wanted in self._conditions if key == "host"
        )

    def takes(self, row: UrlRecord) -> bool:
        if self.scope and not self.scope.takes(row):
            return False
        fields = row.metadata | {"status": [str(row.status)], "host": [row.host]}
        return all(
            values.isdisjoint(fields.get(key, ())) is not wanted
            for key, values, wanted in self._conditions
        )
