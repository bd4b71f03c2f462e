"""StormCrawler's URL filter classes, and how their params map to ours."""

from collections.abc import Callable

from scrapy_stormlike.rules.chains import Params
from scrapy_stormlike.urlfilters.base import URLFilter

JAVA_CLASSES: dict[str, Callable[[Params], URLFilter]] = {}
