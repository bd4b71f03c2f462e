"""The version of what status stores hold, and the check that every stored format shares."""

from __future__ import annotations

from typing import NamedTuple

from scrapy_stormlike.errors import StorageError

FORMAT = 2
"""Raise it, with a step in `migrations`, when the last release would misread what is stored."""


class Format(NamedTuple):
    """That of a whole database. The two differ only while a migration is unfinished."""

    version: int
    """Releases that know only earlier ones keep out."""
    migrated: int
    """Every crawl has been brought this far."""


CURRENT = Format(FORMAT, FORMAT)


def refuse_newer(what: str, found: int, known: int) -> None:
    if found > known:
        raise StorageError(
            f"{what} has format {found}, and this release reads up to {known}. "
            "Upgrade scrapy-stormlike."
        )
