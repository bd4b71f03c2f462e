"""A bounded memory of what has been handed to the store."""

from __future__ import annotations

from collections.abc import Collection


class SeenCache:
    """Forgets its older half when full. Forgetting costs a look-up in the store, nothing more."""

    def __init__(self, size: int) -> None:
        self._half = size // 2
        self.hits = 0
        self._new: dict[str, int] = {}
        self._old: dict[str, int] = {}

    def __contains__(self, item: object) -> bool:
        if item in self._new or item in self._old:
            self.hits += 1
            return True
        return False

    @property
    def size(self) -> int:
        return len(self._new) + len(self._old)

    def add(self, item: str, depth: int = 0) -> None:
        if len(self._new) >= self._half:
            self.age()
        if self._half:
            self._new[item] = depth

    def age(self) -> None:
        self._old, self._new = self._new, {}

    def clear(self) -> None:
        self._old, self._new = {}, {}


class SeenWithin:
    """The URLs of a cache that were met at this depth or less."""

    def __init__(self, cache: SeenCache, depth: int) -> None:
        self._cache, self._depth = cache, depth

    def unseen(self, urls: Collection[str]) -> list[str]:
        cache, deeper = self._cache, self._depth + 1
        new, old = cache._new, cache._old
        others = [x for x in urls if new.get(x, deeper) >= deeper and old.get(x, deeper) >= deeper]
        cache.hits += len(urls) - len(others)
        return others

    def add(self, url: str) -> None:
        self._cache.add(url, self._depth)
