"""StormCrawler's parse filter classes, and how their params map to ours."""

from collections.abc import Callable

from scrapy_stormlike.filters.chains import Params
from scrapy_stormlike.parsefilters.base import ParseFilter
from scrapy_stormlike.parsefilters.ldjson import LdJsonFilter
from scrapy_stormlike.parsefilters.markup import ContentFilter, DebugFilter, LinkFilter, XPathFilter
from scrapy_stormlike.parsefilters.metadata import (
    CollectionTagger,
    CommaSplitter,
    DomainFilter,
    FormatFilter,
    LanguageFilter,
    SignatureFilter,
)

JAVA_CLASSES: dict[str, Callable[[Params], ParseFilter]] = {
    "jsoup.LDJsonParseFilter": LdJsonFilter,
    "jsoup.LinkParseFilter": lambda params: LinkFilter(params, xsoup=True),
    "jsoup.XPathFilter": lambda params: XPathFilter(params, xsoup=True),
    "parse.filter.CollectionTagger": lambda params: CollectionTagger(
        file=params.text("file"), key=params.text("key"), refresh=params.get("refresh")
    ),
    "parse.filter.CommaSeparatedToMultivaluedMetadata": lambda params: CommaSplitter(
        params.get("keys") or ()
    ),
    "parse.filter.ContentFilter": ContentFilter,
    "parse.filter.DebugParseFilter": lambda params: DebugFilter(),
    "parse.filter.DomainParseFilter": lambda params: DomainFilter(
        params.text("key") or "domain", params.flag("byHost", False)
    ),
    "parse.filter.LDJsonParseFilter": LdJsonFilter,
    "parse.filter.LanguageID": lambda params: LanguageFilter(
        key=params.text("key") or "lang",
        threshold=params.get("minProb", 0.999),
        skip=params.text("md.skip"),
        extracted=params.text("extracted") or "parse.lang",
    ),
    "parse.filter.LinkParseFilter": LinkFilter,
    "parse.filter.MD5SignatureParseFilter": lambda params: SignatureFilter(
        params.text("keyName") or "signature",
        params.text("keyNameCopy"),
        params.flag("useText", False),
    ),
    "parse.filter.MimeTypeNormalization": lambda params: FormatFilter(),
    "parse.filter.XPathFilter": XPathFilter,
}
