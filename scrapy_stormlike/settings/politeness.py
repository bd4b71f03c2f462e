"""Politeness."""

import re
from typing import Any

from scrapy_stormlike.settings.declare import (
    Kind,
    Setting,
    boolean,
    choice,
    duration,
    integer,
    mapping,
    optional,
)


def _limits_by_pattern(value: Any) -> list[tuple[re.Pattern[str], int]]:
    try:
        return [(re.compile(key), integer(1).read(n)) for key, n in mapping.read(value).items()]
    except re.error as error:
        raise ValueError(str(error)) from None


QUEUE_MODE = Setting(
    "QUEUE_MODE",
    choice("host", "domain", "ip"),
    "host",
    "What shares one delay and concurrency limit. A stored URL keeps the queue it was given.",
)
QUEUE_CONCURRENCY = Setting(
    "QUEUE_CONCURRENCY",
    Kind("dict", 'a dict such as {".*[.]example[.]org": 4}', _limits_by_pattern),
    {},
    "Concurrency by a pattern that matches the whole queue name. `DOWNLOAD_SLOTS` wins over it.",
)
CONCURRENT_QUEUE_DELAY = Setting(
    "CONCURRENT_QUEUE_DELAY",
    optional(duration),
    None,
    "Stands in for `DOWNLOAD_DELAY` in queues that allow several requests at once.",
)
MAX_CRAWL_DELAY = Setting(
    "MAX_CRAWL_DELAY", duration, "never", "The longest Crawl-delay that is obeyed as it stands."
)
MAX_CRAWL_DELAY_FORCE = Setting(
    "MAX_CRAWL_DELAY_FORCE",
    boolean,
    False,
    "Cut a longer Crawl-delay to the maximum, instead of setting the host's URLs aside.",
)
DELAY_FORCE = Setting("DELAY_FORCE", boolean, True, "A Crawl-delay never shortens your own delay.")
PAUSE = Setting(
    "PAUSE",
    duration,
    "1s",
    "A host's pause after a 429 or 503 without Retry-After. It doubles with each one in a row.",
)
MAX_PAUSE = Setting("MAX_PAUSE", duration, "1h", "The cap on that growing pause.")
MAX_RETRY_AFTER = Setting("MAX_RETRY_AFTER", duration, "1d", "The cap on a Retry-After.")
HOST_BUDGET = Setting(
    "HOST_BUDGET", integer(0), 0, "The most distinct pages fetched from one host. 0 is no limit."
)
