"""Which feeds a run replaces, and so must fill with every page."""

from __future__ import annotations

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from scrapy_stormlike.settings.declare import PREFIX

_ASKING_FOR_LESS = (
    "MODE",
    "CONTINUOUS",
    "CONF",
    "ADAPTIVE",
    "FETCH_INTERVAL",
    "FETCH_INTERVALS",
    "FETCH_ERROR_INTERVAL",
    "ERROR_INTERVAL",
)
_CANNOT_APPEND = ("s3://", "gs://", "ftp://")


def whole_feeds(settings: BaseSettings) -> list[str]:
    """The overwritten feeds, unless the user has said how often pages are to be fetched."""
    for name in (PREFIX + name for name in _ASKING_FOR_LESS):
        is_users = (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["addon"]
        is_switch = name.endswith(("CONTINUOUS", "ADAPTIVE"))
        if is_users and (settings.getbool(name) if is_switch else settings[name] is not None):
            return []
    return [
        str(uri)
        for uri, options in settings.getdict("FEEDS").items()
        if options.get("overwrite", str(uri).startswith(_CANNOT_APPEND) and "time)" not in str(uri))
    ]
