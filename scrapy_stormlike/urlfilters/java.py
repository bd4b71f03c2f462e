"""StormCrawler's URL filter classes, and how their params map to ours."""

from collections.abc import Callable

from scrapy_stormlike.filters.chains import Params
from scrapy_stormlike.urlfilters.base import URLFilter
from scrapy_stormlike.urlfilters.fast import FastFilter
from scrapy_stormlike.urlfilters.normalizer import Normalizer
from scrapy_stormlike.urlfilters.patterns import RegexFilter, RegexNormalizer
from scrapy_stormlike.urlfilters.simple import (
    BasicFilter,
    DepthFilter,
    HostFilter,
    MetadataFilter,
    RobotsFilter,
    SelfFilter,
    SitemapFilter,
)

JAVA_CLASSES: dict[str, Callable[[Params], URLFilter]] = {
    "filtering.basic.BasicURLFilter": lambda params: BasicFilter(
        params.number("maxLength", -1), params.number("maxPathRepetition", 3)
    ),
    "filtering.basic.BasicURLNormalizer": lambda params: Normalizer(
        remove_fragment=params.flag("removeAnchorPart", True),
        unmangle_query=params.flag("unmangleQueryString", True),
        remove_parameters=params.get("queryElementsToRemove") or (),
        remove_hashes=params.flag("removeHashes", False),
        idn_to_ascii=params.flag("hostIDNtoASCII", False),
        check_valid=params.flag("checkValidURI", True),
    ),
    "filtering.basic.SelfURLFilter": lambda params: SelfFilter(),
    "filtering.depth.MaxDepthFilter": lambda params: DepthFilter(params.number("maxDepth", -1)),
    "filtering.host.HostURLFilter": lambda params: HostFilter(
        params.flag("ignoreOutsideHost", False), params.flag("ignoreOutsideDomain", False)
    ),
    "filtering.metadata.MetadataFilter": MetadataFilter,
    "filtering.regex.FastURLFilter": lambda params: FastFilter(
        file=params.get("file"),
        refresh=params.get("refresh"),
        allow_is_final=params.flag("allowIsFinal", False),
    ),
    "filtering.regex.RegexURLFilter": lambda params: RegexFilter(
        params.get("urlFilters"),
        params.get("regexFilterFile", RegexFilter.file),
        params.get("refresh"),
    ),
    "filtering.regex.RegexURLNormalizer": lambda params: RegexNormalizer(
        params.get("urlNormalizers"),
        params.get("regexNormalizerFile", RegexNormalizer.file),
        params.get("refresh"),
    ),
    "filtering.robots.RobotsFilter": lambda params: RobotsFilter(
        params.flag("limitToSameHost", False)
    ),
    "filtering.sitemap.SitemapFilter": lambda params: SitemapFilter(),
}
