"""Print docs/settings.md from the declarations."""

from scrapy_stormlike.settings import by_topic, declared
from scrapy_stormlike.settings.presets import PRESETS

INTRODUCTION = """\
# Settings

<!-- Written by `make docs`. Change the declarations in scrapy_stormlike/settings/ instead. -->

Where Scrapy has a setting, that is the setting: `USER_AGENT`, `DOWNLOAD_DELAY`, `DEPTH_LIMIT` and
so on. The add-on gives these other defaults, and your values always win:

- For every spider, `DOWNLOAD_DELAY_JITTER` or `RANDOMIZE_DOWNLOAD_DELAY` is off. Turned on, it only
  lengthens delays.
- For `StormSpider`, `ROBOTSTXT_OBEY` and `DOWNLOAD_VERIFY_CERTIFICATES` are on, `DOWNLOAD_DELAY`
  and `CONCURRENT_REQUESTS_PER_DOMAIN` are 1, `CONCURRENT_REQUESTS` is 64, `DOWNLOAD_TIMEOUT` is 60,
  and `LOG_FORMATTER` logs a document by its title. `CONCURRENT_ITEMS` is 1, since Scrapy starts
  that many tasks for each response.

Every setting works through `-s`, where a list or dict is JSON. A duration is seconds, or text such
as `"90s"`, `"2h"`, `"1d"` or `"never"`. A wrong name or value stops start-up."""

COMMON = """
STATUS_URL CRAWL MODE FRESH MAX_WAIT CONTINUOUS SCOPE URL_FILTERS HOST_BUDGET FETCH_INTERVAL
ADAPTIVE INDEX_URL WARC_DIR ITEM_KEY CHANGES_FEED AUTH PROXIES BROWSER_URLS PROMETHEUS_PORT CONF
"""
TUNING = """
LEASE MAX_HOSTS QUERY_HOSTS QUERY_URLS_PER_HOST QUERY_URLS QUERY_DELAY BUFFER_TIMEOUT
SEEN_CACHE_SIZE TUNE_GC SERVER_CLOCK_MARGIN ELASTICSEARCH_COMPRESS ROBOTS_CACHE_SIZE
ROBOTS_ERROR_CACHE_SIZE DNS_TTL INDEX_BULK_SIZE INDEX_BULK_BYTES INDEX_FLUSH_INTERVAL
METRICS_INTERVAL DETECT_CHARSET_SIZE SITEMAP_SNIFF_SIZE DOCUMENT_WORKERS
"""


def cell(text):
    return text.replace("|", "\\|")


def sections():
    """Each setting once: the common ones, then the topics, then those for tuning."""
    common, tuning = (
        [declared()[f"STORMLIKE_{name}"] for name in names.split()] for names in (COMMON, TUNING)
    )
    yield "The settings that most crawls need", common
    for topic, settings in sorted(
        by_topic().items(), key=lambda t: not t[0].startswith("The crawl")
    ):
        if rest := [setting for setting in settings if setting not in common + tuning]:
            yield topic, rest
    yield "Internal tuning, which few crawls need", tuning


def reference():
    lines = [INTRODUCTION]
    for topic, settings in sections():
        lines += [
            "",
            f"## {topic}",
            "",
            "| Setting | Type | Default | Meaning |",
            "|---|---|---|---|",
        ]
        for setting in settings:
            default = "unset" if setting.default is None else f"`{setting.default!r}`"
            if setting.storm_default is not None:
                default += f"; `{setting.storm_default!r}` for `StormSpider`"
            cells = [f"`{setting.full_name}`", setting.kind.name, default, setting.meaning]
            lines.append("| " + " | ".join(map(cell, cells)) + " |")
    lines += ["", "## Presets", "", "| `STORMLIKE_PRESET` | Defaults |", "|---|---|"]
    for name, defaults in PRESETS.items():
        listed = ", ".join(f"`{setting} = {value!r}`" for setting, value in defaults.items())
        lines.append(f"| `{name}` | {listed} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
