"""Parse filters, which add to or change what is known of a parsed page."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from scrapy_stormlike.filters.base import Context
from scrapy_stormlike.filters.chains import Family
from scrapy_stormlike.parsefilters.base import FunctionFilter, ParseFilter
from scrapy_stormlike.parsefilters.base import ParseFilterChain as ParseFilterChain
from scrapy_stormlike.parsefilters.java import JAVA_CLASSES
from scrapy_stormlike.parsefilters.ldjson import LdJsonFilter
from scrapy_stormlike.parsefilters.markup import (
    ContentFilter,
    CssFilter,
    DebugFilter,
    LinkFilter,
    XPathFilter,
)
from scrapy_stormlike.parsefilters.metadata import (
    CollectionTagger,
    CommaSplitter,
    DomainFilter,
    FormatFilter,
    LanguageFilter,
    SignatureFilter,
)
from scrapy_stormlike.settings.crawl import CONF
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.filters import JSOUP_FILTERS, PARSE_FILTERS

__all__ = [
    "CollectionTagger",
    "CommaSplitter",
    "ContentFilter",
    "CssFilter",
    "DebugFilter",
    "DomainFilter",
    "FormatFilter",
    "LanguageFilter",
    "LdJsonFilter",
    "LinkFilter",
    "ParseFilter",
    "SignatureFilter",
    "XPathFilter",
]

_FAMILY = Family(
    PARSE_FILTERS,
    ParseFilter,
    FunctionFilter,
    "parse.ParseFilters",
    JAVA_CLASSES,
    "parse.filter.JSONResourceWrapper",
)
_JSOUP_FAMILY = replace(_FAMILY, setting=JSOUP_FILTERS, root_key="parse.JSoupFilters")


def load_chain(
    settings: Source, *, ready_made: bool, read_url: Callable[[str], str] | None = None
) -> ParseFilterChain:
    """The configured chain. `filterchains.parse_filters` adds the rules that servers hold."""
    context = Context(settings, read_url)
    default = [DomainFilter, FormatFilter] if ready_made and not CONF(settings) else []
    filters = _FAMILY.load(context, default)
    return ParseFilterChain(filters, _JSOUP_FAMILY.load(context, []), context._rule_files)
