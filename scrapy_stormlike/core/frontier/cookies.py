"""Cookies in the status store: one value for each jar and site, merged by compare-and-set."""

from __future__ import annotations

import time
from typing import Any, NamedTuple, TypeAlias

from scrapy_stormlike.stores.base import Store, Value

PREFIX = "cookies/"
IN_USE = f"{PREFIX}in-use"
"""Absent as long as the crawl has no cookies, which spares it a read for each site."""

Record: TypeAlias = dict[str, Any]
"""The fields of an `http.cookiejar.Cookie`."""
Key: TypeAlias = tuple[str, str, str]
Records: TypeAlias = dict[Key, Record]

_LARGEST_VALUE = 500_000


class Changes(NamedTuple):
    """What one worker did to a site's cookies."""

    before: Records
    after: Records

    def applied_to(self, records: Records) -> Records:
        gone = self.before.keys() - self.after.keys()
        kept = {key: record for key, record in records.items() if key not in gone}
        return kept | {k: new for k, new in self.after.items() if self.before.get(k) != new}


def key_of(record: Record) -> Key:
    return record["domain"], record["path"], record["name"]


def exchange(store: Store, sites: dict[str, Changes]) -> tuple[dict[str, Records], bool]:
    """Store the changes. Return each site's cookies, and whether the crawl has any."""
    values = store.get_values([IN_USE, *sites])
    in_use = IN_USE in values
    merged = {}
    for name, changes in sites.items():
        value = values.get(name)
        while changes.before != changes.after:
            if not in_use:
                store.put_values({IN_USE: True})
                in_use = True
            records = changes.applied_to(_records(value))
            if store.swap_value(name, _worth_keeping(records), value and value.version):
                merged[name] = records
                break
            value = store.get_values([name]).get(name)
        else:
            merged[name] = _records(value)
    return merged, in_use


def end_sessions(store: Store) -> None:
    """Drop the cookies that have no expiry date, as a browser does when it is closed."""
    for name, value in store.list_values(PREFIX).items():
        if name != IN_USE:
            lasting = [record for record in value.data if record["expires"] is not None]
            if not lasting:
                store.delete_values([name])
            elif lasting != value.data:
                store.swap_value(name, lasting, value.version)


def _records(value: Value | None) -> Records:
    return {key_of(record): record for record in value.data} if value else {}


def _worth_keeping(records: Records) -> list[Record]:
    now = time.time()
    kept: list[Record] = []
    room = _LARGEST_VALUE
    for record in reversed(records.values()):
        size = len(ascii(record))
        if size <= room and (record["expires"] is None or record["expires"] > now):
            kept.append(record)
            room -= size
    return kept[::-1]
