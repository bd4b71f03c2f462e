"""What `test_fuzz.py` runs: `python -m drills.fuzz_targets TARGET CORPUS [libFuzzer flags]`.

A target takes any bytes and asserts what must hold for all of them.
"""

import gzip
import json
import logging
import math
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from xml.sax.saxutils import escape

import atheris
import scrapy

with atheris.instrument_imports(include=["scrapy_stormlike"]):
    from scrapy_stormlike import parsefilters, urlfilters
    from scrapy_stormlike.core import seeds
    from scrapy_stormlike.errors import ConfigError, ParseError
    from scrapy_stormlike.filters.chains import PREFIXES
    from scrapy_stormlike.filters.matching import Pattern, PatternSet
    from scrapy_stormlike.parsing import Parser
    from scrapy_stormlike.scheduler.codec import RequestCodec
    from scrapy_stormlike.scheduler.tagged import Unreadable, Unstorable
    from scrapy_stormlike.utils.urls import normalize

URL = "https://example.org/a/b.html?c=1"
PARSER = Parser({"STORMLIKE_SITEMAP_EXTENSIONS": "IMAGE,NEWS,VIDEO,LINKS"})
EXAMPLES = {}


def starting_from(*examples):
    def register(target):
        EXAMPLES[target.__name__] = [e if isinstance(e, bytes) else e.encode() for e in examples]
        return target

    return register


def saved(name, data):
    Path(name).write_bytes(data)
    return name


def check_link(link):
    assert link.url.startswith(("http://", "https://"))
    assert link.url.isascii() and link.url.isprintable() and "#" not in link.url
    assert all(values and key for key, values in link.metadata.items())
    json.dumps(link.metadata, ensure_ascii=False).encode()


@starting_from(
    '# note\nhttps://example.org/é\ta=b\ta=c=d\r\n"HTTP://[::1]:80/?q"\t"k=""v"""\nhttp://u:p@h/',
    "http://bücher.example/ k=v\nhttp://0x7f.1/%zz/../a\tk=é".encode("utf-16"),
    gzip.compress(b"http://example.org/\n" * 3, mtime=0),
)
def seed_lines(data):
    file = saved("seeds.gz" if data.startswith(b"\x1f\x8b") else "seeds.txt", data)
    with suppress(ConfigError):
        for seed in seeds.read_seeds([file], lambda problem: problem.encode()):
            check_link(seed)
            assert "@" not in seed.url.split("/")[2]
            assert seeds.parse_line(seed.url).url == seed.url


def chain(*entries):
    return json.dumps([{"class": name, "params": params} for name, params in entries])


@starting_from(
    "0# note\n-(?i)\\.(gif|jpe?g)$\n-(/[^/]+)\\1\n+.",
    "1<regex-normalize><regex><pattern>(c)=\\d&amp;?</pattern><substitution>$1</substitution>"
    "</regex></regex-normalize>",
    '2[{"scope":"GLOBAL","patterns":["DenyPathQuery c="]},{"scope":"domain:example.org",'
    '"patterns":["AllowPath /a"]},{"scope":"metadata:k=v","patterns":["DenyPath ."]}]',
    '3{"collections":[{"name":"a","includePatterns":["https.+"],"excludePatterns":[".+pdf"]}]}',
    "4"
    + chain(
        ("basic.BasicURLFilter", {"maxLength": 99}),
        ("basic.BasicURLNormalizer", {"queryElementsToRemove": ["c"], "removeHashes": True}),
        ("metadata.MetadataFilter", {"k": ["w"]}),
        ("regex.RegexURLNormalizer", {"urlNormalizers": [{"pattern": "a", "substitution": "b"}]}),
        ("regex.RegexURLFilter", {"urlFilters": ["-x", "+."]}),
    ),
    "5"
    + chain(
        ("XPathFilter", {"t": ["//TITLE/allText()", "//A/@href"]}),
        ("LinkParseFilter", {"p": "//IMG/@src"}),
        ("LDJsonParseFilter", {"n": "/name"}),
        ("CommaSeparatedToMultivaluedMetadata", {"keys": ["t"]}),
        ("DomainParseFilter", {"key": "d", "byHost": False}),
    ),
)
def rule_files(data):
    """The first byte chooses the kind of file."""
    kind, file = sum(data[:1]) % 6, saved("rules.json", data[1:])
    if kind < 3:
        rules = [urlfilters.RegexFilter, urlfilters.RegexNormalizer, urlfilters.FastFilter][kind]
        entries = [rules(file=file)]
    elif kind == 3:
        entries = [parsefilters.CollectionTagger(file=file)]
    else:
        # Always StormCrawler's classes, since any other name is imported and called.
        package = PREFIXES[0] + ("filtering." if kind == 4 else "parse.filter.")
        try:
            entries = [{**e, "class": package + e["class"]} for e in json.loads(data[1:])]
        except (KeyError, RecursionError, TypeError, ValueError):
            return
        if b"delegate" in data:
            return
        entries = saved(file, json.dumps(entries).encode())
    try:
        if kind in {3, 5}:
            filters = parsefilters.load_chain({"STORMLIKE_PARSE_FILTERS": entries}, ready_made=True)
        else:
            filters = urlfilters.load_chain({"STORMLIKE_URL_FILTERS": entries}, ready_made=True)
    except ConfigError as error:
        assert file in str(error)
        # This wording is for what users' own filters raise. Ours name the value and the fix.
        assert "cannot be set up" not in str(error), error
        return
    if kind in {3, 5}:
        page = PARSER.parse(URL, b"<title>t, u</title><a href=x>y<img src=z></a>")
        with suppress(ParseError):
            filters.apply(page)
        for link in page.outlinks:
            check_link(link)
    else:
        result = filters.apply(URL, URL, {"k": ["v"]})
        assert result and (
            isinstance(result, str) or result.rule == "TimeoutError" or not result.failed
        )


@starting_from(
    "(?i)^(a|B)+?[a-z&&[^b]]{1,2}\\Q.(\\E\\b$\naBc.(\n$1",
    "(?x) (?<n>\\p{Alpha}) \\k<n> (?<=a) \\x{41} \\0101 \\cA [^\\w\\-]*+ # c\naaAA\n${n}\\$",
    "(?U:\\w\\d)\\h\\R?(?s:.)\\B\\P{L}[]a[b]]\\z\na1 x1]\n-",
)
def regex_translation(data):
    """Lines: a pattern, a text and a substitution."""
    source, text, substitution, *_ = (data.decode(errors="replace") + "\n\n").split("\n")
    quoted = Pattern("\\Q" + text.replace("\\E", "\\E\\\\E\\Q") + "\\E", "here", whole=True)
    assert PatternSet([quoted]).first(text) == 0 and not quoted.search(text + "x")
    try:
        pattern = Pattern(source, "here")
        patterns = PatternSet([pattern])
    except ConfigError:
        return
    with suppress(TimeoutError):
        found = pattern.search(text)
        assert (patterns.first(text) == 0) == found, "the engines disagree"
        assert pattern.replacer("$0")(text) == text
        with suppress(ConfigError):
            assert pattern.replacer(substitution)(text) == text or found


SITEMAP = (
    '<?xml version="1.0" encoding="utf-8"?><urlset><!-- c --><url><loc><![CDATA[/a]]>?b&amp;&#99;'
    '</loc><lastmod>2031-02-03T04:05:06+01:00</lastmod><x:link href="/de" hreflang="de"/>'
    '<v:video><v:price currency="EUR">1</v:price><v:live>yes</v:live></v:video>'
    "<n:news><n:keywords>a, b</n:keywords><n:publication_date>2031</n:publication_date></n:news>"
    "</url></urlset>"
)


@starting_from(
    SITEMAP,
    SITEMAP.encode("utf-16"),
    gzip.compress(SITEMAP.encode(), mtime=0),
    "<sitemapindex><sitemap><loc>//a/s.xml</loc><lastmod>Mon, 3 Feb 2031 04:05 GMT</lastmod>",
    "http://example.org/a\r\n https://example.org/é\n",
)
def sitemaps(data):
    def links(body):
        page = PARSER.parse(URL, body, {}, {"isSitemap": ["true"]})
        return page.outlinks

    try:
        found = links(data)
    except ParseError as error:
        assert error.__cause__ is None, "only a refusal is expected, not a breakdown"
        return
    for link in found:
        check_link(link)
        for date in link.metadata.get("sitemap.lastModified", []):
            datetime.fromisoformat(date)
    urls = [link.url for link in found]
    assert len(set(urls)) == len(urls) and urls == list(map(normalize, urls))
    written = "".join(f"<url><loc>{escape(url)}</loc></url>" for url in urls)
    assert [link.url for link in links(f"<urlset>{written}</urlset>".encode())] == urls


class Product(scrapy.Item):
    name = scrapy.Field()


class Own(scrapy.Spider):
    name = "own"

    def page(self, response):
        pass


CODEC = RequestCodec(Own())


def comparable(value):
    """`value` with its types, and with a NaN that equals itself."""
    if isinstance(value, dict | scrapy.Item):
        return type(value), {comparable(k): comparable(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return type(value), tuple(map(comparable, value))
    if isinstance(value, set | frozenset):
        return type(value), frozenset(map(comparable, value))
    return repr(value)


@starting_from(
    '{"callback":"page","method":"PUT","headers":{"X":["a"],"Y":[]},"body":{"$bytes":"YQ=="},'
    '"priority":-3,"dont_filter":true,"flags":["f"],"encoding":"latin-1","cookies":{"c":"1"}}',
    '{"meta":{"a":{"$set":[1.5,{"$tuple":[null]}]},"b":{"$dict":[[1,{"$decimal":"1.0"}]]},'
    '"c":{"$zoned":["2031-10-26T02:30:00","Europe/Berlin",1]},"d":{"$timedelta":[1,2,3]}}}',
    '{"cb_kwargs":{"i":{"$object":["__main__:Product",{"name":{"$time":"01:02+01:00"}}]}},'
    '"class":"scrapy.http:JsonRequest","dumps_kwargs":{"indent":1},"errback":"page"}',
)
def request_codec(data):
    try:
        request = CODEC.decode(URL, data.decode(errors="replace"))
    except Unreadable:
        return
    assert isinstance(request, scrapy.Request) and request.url == URL
    assert math.isfinite(request.priority)
    with suppress(Unstorable):
        back = CODEC.decode(URL, CODEC.encode(request))
        assert type(back) is type(request)
        for name in request.attributes:
            before, after = getattr(request, name), getattr(back, name)
            assert comparable(before) == comparable(after) or not (before or after), name


if __name__ == "__main__":
    name, corpus = sys.argv[1], Path(sys.argv[2])
    corpus.mkdir(exist_ok=True)
    for number, example in enumerate(EXAMPLES[name]):
        (corpus / f"example-{number}").write_bytes(example)
    logging.disable()
    atheris.Setup(sys.argv[1:], globals()[name])
    atheris.Fuzz()
