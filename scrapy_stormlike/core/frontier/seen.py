"""A bounded memory of what has been handed to the store."""

from __future__ import annotations


class SeenCache:
    """Forgets its older half when full. Forgetting costs a look-up in the store, nothing more."""

    def __init__(self, size: int) -> None:
        self._half = size // 2
        self.hits = 0
        self._new: set[str] = set()
        self._old: set[str] = set()

    def __contains__(self, item: object) -> bool:
        if item in self._new or item in self._old:
            self.hits += 1
            return True
        return False

    @property
    def size(self) -> int:
        return len(self._new) + len(self._old)

    def add(self, item: str) -> None:
        if len(self._new) >= self._half:
            self.age()
        if self._half:
            self._new.add(item)

    def age(self) -> None:
        self._old, self._new = self._new, set()

    def clear(self) -> None:
        self._old, self._new = set(), set()
