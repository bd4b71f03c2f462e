"""All that touches Scrapy's private attributes. Each module checks for them before use."""

from __future__ import annotations

from operator import attrgetter

import scrapy

from scrapy_stormlike.errors import ConfigError


def unsupported(problem: str) -> ConfigError:
    return ConfigError(
        f"Scrapy {scrapy.__version__} {problem}, which this version of scrapy-stormlike relies on. "
        "Upgrade scrapy-stormlike, or install an earlier Scrapy."
    )


def require(owner: object, *paths: str) -> None:
    for path in paths:
        try:
            attrgetter(path)(owner)
        except AttributeError:
            name = getattr(owner, "__name__", type(owner).__name__)
            raise unsupported(f"has no {name}.{path}") from None
