"""Telling by its name whether a header holds a credential."""

import re

from scrapy_stormlike.utils.urls.names import secrecy

_SECRET = re.compile(r"authorization|cookie|token|secret|password|api-?key|^x-auth", re.I)


def looks_secret(header: str) -> bool:
    return bool(_SECRET.search(header)) or secrecy(header) == "certain"
