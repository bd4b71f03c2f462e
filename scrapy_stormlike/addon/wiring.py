"""Ways to add to a project's settings without overruling it."""

from __future__ import annotations

from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

_GROUPS = {
    "Addon": "ADDONS",
    "downloadermiddlewares": "DOWNLOADER_MIDDLEWARES",
    "pipelines": "ITEM_PIPELINES",
    "spidermiddlewares": "SPIDER_MIDDLEWARES",
}


def set_by_user(settings: BaseSettings, name: str) -> bool:
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["addon"]


def suggest(settings: BaseSettings, name: str, value: Any) -> None:
    """Set `name`, unless the user, a StormCrawler file or another add-on has."""
    if (settings.getpriority(name) or 0) < SETTINGS_PRIORITIES["addon"]:
        settings.set(name, value, "addon")


def _entry(settings: BaseSettings, group: str, path: str) -> Any:
    """The key under which the project lists the component, which may be the class itself."""
    for key in settings[group]:
        if key == path or (isinstance(key, type) and key is load_object(path)):
            return key
    return None


def add_component(settings: BaseSettings, name: str, order: int = 0) -> None:
    """Enable `scrapy_stormlike.NAME`, unless the project has placed or disabled it."""
    group, path = _GROUPS.get(name.partition(".")[0], "EXTENSIONS"), f"scrapy_stormlike.{name}"
    if _entry(settings, group, path) is None:
        settings[group][path] = order


def replace_component(settings: BaseSettings, builtin: str, name: str) -> None:
    """Put a component in a built-in's place, unless the project has disabled that."""
    group = _GROUPS[name.partition(".")[0]]
    key = _entry(settings, group, builtin)
    order = settings[f"{group}_BASE"][builtin] if key is None else settings[group][key]
    if order is not None:
        # Up to Scrapy 2.14 only the import string disables a built-in.
        settings[group][builtin] = settings[group][key or builtin] = None
        add_component(settings, name, order)
