"""The table of crawls, whose numbers stand for their names in all other tables."""

from __future__ import annotations

from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.stores.clients.database import Database
from scrapy_stormlike.stores.encoding import escape, unescape
from scrapy_stormlike.stores.sql.schema import hash64


def _own_number(crawl: str) -> int:
    return -1 - hash64(crawl) % 2**31


class CrawlTable:
    """A negative number follows from the name, so its row can go with the crawl's content, and
    stores that are open still agree with those opened later. Positive numbers are counted out, by
    format 1 and for a name whose own is taken. Their rows stay, so that none is used twice.
    """

    def __init__(self, db: Database, crawl: str) -> None:
        self._db = db
        self._name = escape(crawl)
        own = _own_number(crawl)
        found = self._numbers(own)
        is_taken = own in found.values()
        self.number = found.get(self._name) or (db.set_up(self._count_out) if is_taken else own)

    def enter(self) -> None:
        """Call it before storing anything new: another store may have reset the crawl."""
        select = "SELECT name FROM stormlike_crawls WHERE id = ?"
        while not (found := self._db.query(select, self.number)):
            row = [self.number, self._name]
            self._db.insert("stormlike_crawls", ["id", "name"], [row], key=["id"])
        if found[0][0] != self._name:
            raise StorageError(
                f"{self._db.label}: another crawl has just taken this one's number. Start again."
            )

    def remove_if_empty(self) -> None:
        empty = " AND ".join(
            f"NOT EXISTS (SELECT 1 FROM stormlike_{table} WHERE crawl = ?)"
            for table in ("hosts", "values")
        )
        self._db.execute(
            f"DELETE FROM stormlike_crawls WHERE id = ? AND id < 0 AND {empty}", *[self.number] * 3
        )

    def names(self) -> list[str]:
        found = self._db.query(
            "SELECT name FROM stormlike_crawls c WHERE COALESCE("
            "(SELECT crawl FROM stormlike_counts WHERE crawl = c.id LIMIT 1), "
            "(SELECT crawl FROM stormlike_values WHERE crawl = c.id LIMIT 1)) IS NOT NULL"
        )
        return sorted(unescape(name) for (name,) in found)

    def _numbers(self, also: int = 0) -> dict[str, int]:
        # By name, since MySQL's comparison overlooks trailing spaces.
        select = "SELECT name, id FROM stormlike_crawls WHERE name = ? OR id = ?"
        return dict(self._db.query(select, self._name, also))

    def _count_out(self) -> int:
        if (number := self._numbers().get(self._name)) is None:
            [(last,)] = self._db.query("SELECT MAX(id) FROM stormlike_crawls WHERE id > 0")
            number = (last or 0) + 1
            self._db.insert("stormlike_crawls", ["id", "name"], [[number, self._name]])
        return number
