"""Every `STORMLIKE_` setting, declared once, in a module for each topic."""

from __future__ import annotations

import difflib
import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.declare import PREFIX, Setting, Source


@cache
def by_topic() -> dict[str, list[Setting[Any]]]:
    """The declarations, under the first line of their module's docstring."""
    topics = {}
    for found in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{found.name}")
        if settings := [value for value in vars(module).values() if isinstance(value, Setting)]:
            topics[(module.__doc__ or found.name).splitlines()[0].rstrip(".")] = settings
    return topics


def declared() -> dict[str, Setting[Any]]:
    return {setting.full_name: setting for topic in by_topic().values() for setting in topic}


def check(settings: Source, names: Iterable[str]) -> None:
    """Raise a ConfigError that lists every unknown name and wrong value."""
    known = declared()
    problems = []
    for name in names:
        if name in known:
            try:
                known[name](settings)
            except ConfigError as error:
                problems.append(str(error))
        elif name.upper().startswith(PREFIX):
            short_names = [setting.name for setting in known.values()]
            close = difflib.get_close_matches(name.upper().removeprefix(PREFIX), short_names, 1)
            fix = f"Did you mean {PREFIX}{close[0]}?" if close else "Remove it."
            problems.append(f"{name} is not a setting. {fix}")
    if problems:
        raise ConfigError("\n".join(problems))
