"""Scrapy's link extractor, made fast."""

from __future__ import annotations

import inspect
import re
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlparse

import ada_url
from lxml import etree
from scrapy.link import Link
from scrapy.linkextractors.lxmlhtml import XHTML_NAMESPACE, LxmlLinkExtractor
from scrapy.utils.misc import arg_to_iter, rel_has_nofollow
from scrapy.utils.python import unique
from scrapy.utils.response import get_base_url
from scrapy.utils.url import url_is_from_any_domain
from w3lib.url import canonicalize_url, safe_url_string

from scrapy_stormlike.core.runtime import current_links

if TYPE_CHECKING:
    from scrapy.http import TextResponse

_XHTML = f"{{{XHTML_NAMESPACE}}}"
_SCHEMES = {"http", "https", "file", "ftp"}
_string_content = etree.XPath("string()", smart_strings=False)

# Plain URLs are those that Scrapy's joining and escaping leave as a browser would.
_ORIGIN = r"https?://(?:[a-z0-9-]{1,63}\.)*[a-z0-9-]{1,63}(?::(?:[1-9]\d{0,3}|[1-5]\d{4}|60\d{3}))?"
_SEGMENT = r"(?!%2[eE])[\w~%-][\w.~,=+%-]*+"
_ENDING = r"(?:\?[\w.~,=+&%/:;-]++)?(?:#[\w.~,=+&%/:;-]++)?"
_PLAIN_BASE = re.compile(rf"(({_ORIGIN})/(?:{_SEGMENT}/)*+)(?:{_SEGMENT})?{_ENDING}", re.A)
_PLAIN_HREF = re.compile(rf"({_ORIGIN}/|/|(?:\.\.?/)*+)(?:{_SEGMENT}/?)*+{_ENDING}", re.A)
_PLAIN_PARTS = re.compile(r"https?://([\w.:-]+)(/[^?#;]*+)(?:[?#]|\Z)", re.A)
_PLAIN_CHARACTERS = "a0_.~,=+&%/:;-"


class LinkExtractor(LxmlLinkExtractor):
    """Takes the arguments of Scrapy's `LinkExtractor`, and finds the same links.

    With `skip_known`, it leaves out those that the scheduler would drop as duplicates.
    """

    def __init__(self, *args: Any, skip_known: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        given = inspect.signature(super().__init__).bind(*args, **kwargs)
        given.apply_defaults()
        tags = list(arg_to_iter(given.arguments["tags"]))
        self._skip_known = skip_known
        self._tags = [etree.Element] if "*" in tags else [*tags, *(_XHTML + tag for tag in tags)]
        self._rewrites = callable(given.arguments["process_value"])
        self._customised = _overrides_scrapy_hooks(type(self))

    def extract_links(self, response: TextResponse) -> list[Link]:
        known = current_links.get() if self._skip_known else ()
        if self._customised:
            return [link for link in super().extract_links(response) if link.url not in known]
        parts = [part for xpath in self.restrict_xpaths for part in response.xpath(xpath)]
        joiner = _Joiner(response)
        links = []
        for part in parts if self.restrict_xpaths else [response.selector]:
            links += self._links_in(part.root, joiner, known)
        return self._unique(links)

    def _links_in(self, root: Any, joiner: _Joiner, known: Container[str]) -> list[Link]:
        links = []
        seen = set()
        extensions = tuple(self.deny_extensions)
        for element, url in self._urls_in(root, joiner):
            if url in seen or (not self.canonicalize and url in known):
                continue
            if self.link_extractor.unique:
                seen.add(url)
            if self._allows(url, extensions):
                text = _string_content(element) if len(element) else element.text or ""
                rel = element.get("rel")
                links.append(Link(url, text, nofollow=bool(rel) and rel_has_nofollow(rel)))
        if self.restrict_text:
            patterns = self.restrict_text
            links = self._unique(links)
            links = [link for link in links if any(p.search(link.text) for p in patterns)]
        if self.canonicalize:
            for link in links:
                link.url = canonicalize_url(link.url)
            links = [link for link in links if link.url not in known]
        return links

    def _urls_in(self, root: Any, joiner: _Joiner) -> Iterator[tuple[Any, str]]:
        rules = self.link_extractor
        for element in root.iter(self._tags) if self._tags else ():
            if not rules.scan_tag(element.tag.removeprefix(_XHTML)):
                continue
            for name, value in element.items():
                if rules.scan_attr(name):
                    href = value.strip(" \t\n\r\f") if rules.strip else value
                    if self._rewrites:
                        url = joiner.as_scrapy(href, rules.process_attr)
                    else:
                        url = joiner.plainly(href) or joiner.as_scrapy(href, str)
                    if url is not None:
                        yield element, url

    def _allows(self, url: str, denied_extensions: tuple[str, ...]) -> bool:
        if plain := _PLAIN_PARTS.match(url):
            path = plain[2]
        elif url.partition("://")[0] in _SCHEMES:
            path = urlparse(url).path
        else:
            return False
        return not (
            path.lower().endswith(denied_extensions)
            or (self.allow_res and not any(pattern.search(url) for pattern in self.allow_res))
            or (self.deny_res and any(pattern.search(url) for pattern in self.deny_res))
            or (self.allow_domains and not url_is_from_any_domain(url, self.allow_domains))
            or (self.deny_domains and url_is_from_any_domain(url, self.deny_domains))
        )

    def _unique(self, links: list[Link]) -> list[Link]:
        rules = self.link_extractor
        return unique(links, rules.link_key) if rules.unique else links


class _Joiner:
    """Makes one response's links absolute."""

    def __init__(self, response: TextResponse) -> None:
        self._url, self._encoding = response.url, response.encoding
        self._base = get_base_url(response)
        usual = _PLAIN_CHARACTERS.encode(self._encoding, "replace") == _PLAIN_CHARACTERS.encode()
        self._plain_base = _PLAIN_BASE.fullmatch(self._base) if usual else None

    def plainly(self, href: str) -> str | None:
        """The URL, if it is simple enough to be sure that Scrapy would give the same."""
        base = self._plain_base
        if not (base and href and (match := _PLAIN_HREF.fullmatch(href))):
            return None
        start = match[1]
        if start == "/":
            return base[2] + href
        if start.startswith("h"):
            return href
        if not start and href[0] not in "?#":
            return base[1] + href
        if href[0] == "#":
            return self._base.partition("#")[0] + href
        try:
            url = ada_url.join_url(self._base, href)
        except ValueError:
            return None
        # Unlike Scrapy, a browser drops a default port and rewrites some hosts.
        return url if url.startswith(base[2] + "/") else None

    def as_scrapy(self, href: str, process: Any) -> str | None:
        try:
            joined = urljoin(self._base, href)
        except ValueError:
            return None
        if (processed := process(joined)) is None:
            return None
        try:
            return urljoin(self._url, safe_url_string(processed, encoding=self._encoding))
        except ValueError:
            return None


def _overrides_scrapy_hooks(cls: type) -> bool:
    """Whether a subclass replaces one of the steps that only Scrapy's own way goes through."""
    return any(
        getattr(cls, name) is not step
        for name, step in vars(LxmlLinkExtractor).items()
        if inspect.isfunction(step) and re.match("_[a-z]", name)
    )
