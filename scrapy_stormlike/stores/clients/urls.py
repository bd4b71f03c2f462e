"""Reading a server's URL before it is known to be a valid one."""

from scrapy_stormlike.utils.urls import redact


def engine_of(url: str) -> str:
    """The scheme up to its `+`, in lower case."""
    return url.partition(":")[0].partition("+")[0].lower()


def shown(url: str) -> str:
    """`url` for a message. Without a scheme, `redact` would not know a password for one."""
    return redact(url) if url.partition(":")[2].startswith("//") else redact("://" + url)[3:]
