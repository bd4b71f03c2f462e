import pytest

from scrapy_stormlike.core.frontier.seeding import SeedHosts
from scrapy_stormlike.core.policy.logouts import is_logout, says_logout
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.parsing import Parser
from scrapy_stormlike.settings.login import LOGIN
from scrapy_stormlike.urlfilters import UrlFilterChain
from scrapy_stormlike.urlfilters.outlinks import Outlinks

SITE = "https://example.org"


def kept(seed, links, metadata=None, **settings):
    seeds = SeedHosts()
    seeds.expect(SITE + seed)
    settings = {f"STORMLIKE_{name}": value for name, value in settings.items()}
    found = [Outlink(SITE + url if url[0] == "/" else url, metadata or {}) for url in links.split()]
    passed = Outlinks(settings, UrlFilterChain([]), seeds).keep(found, SITE + seed, {})
    return " ".join(link.url.removeprefix(SITE) for link in passed)


@pytest.mark.parametrize("seed", ["/docs/", "/docs", "/docs/start.html", "/docs/?from=/a/b"])
def test_the_path_scope_is_the_seeds_folder(seed):
    inside = "/docs /docs/ /docs/a/b.html /docs?x=1 http://www.example.org/docs/a"
    outside = "/ /docs-old/a /docs.html /en/docs/ /?to=/docs/ https://a.example.org/docs/"
    assert kept(seed, f"{inside} {outside}", SCOPE="path") == inside


def test_a_version_is_a_folder():
    assert kept("/3.12", "/3.12/a /3.11/a", SCOPE="path") == "/3.12/a"


def test_sitemaps_may_lie_outside_the_section_unless_excluded():
    rules = {"SCOPE": "path", "INCLUDE": "/docs/*", "EXCLUDE": "/old*"}
    assert kept("/docs/", "/map.xml /old.xml", {"isSitemap": ["true"]}, **rules) == "/map.xml"


@pytest.mark.parametrize(
    ("glob", "matches", "others"),
    [
        ("/docs/*", "/docs /docs/a/b /docs/?x", "/docs2 /a/docs/b"),
        ("/docs", "/docs /docs/a", "/docs2"),
        ("docs/", "/docs/ /docs/a", "/a/docs/"),
        ("**/docs/**", "/docs/a /a/docs/b", "/a"),
        ("*.pdf", "/a/b.pdf /b.pdf?v=2", "/b.pdfx"),
        ("*?*", "/a?b", "/ab"),
        ("*f[0]=a,b*", "/?f[0]=a,b /?f%5B0%5D=a,b", "/?f0=a,b /b"),
        ("/café/*", "/caf%C3%A9/a", "/cafe/a"),
        ("example.org/a/*", "/a/b", "https://b.example.org/a/b"),
        ("https://*.example.org/*", "https://b.example.org/a", "/a"),
    ],
)
def test_globs(glob, matches, others):
    assert kept("/", f"{matches} {others}", INCLUDE=glob) == matches
    assert kept("/", f"{matches} {others}", EXCLUDE=[glob]) == others


def test_exclude_wins():
    assert kept("/", "/a/1 /a/2 /b/1 /c", INCLUDE=["/a", "/b"], EXCLUDE="*/2") == "/a/1 /b/1"


def test_wide_discovery_takes_only_links_to_pages():
    markup = b"""<link rel=next href=/2><link rel="Prev" href=/0>
        <link rel=alternate hreflang=de href=/de>
        <link rel=alternate type=application/rss+xml href=/rss>
        <link rel=alternate type=application/json href=/api>
        <link rel="alternate stylesheet" href=/s>
        <link rel="next nofollow" href=/no><link rel=next><p>text"""

    def links(**settings):
        page = Parser(settings).parse(SITE + "/", markup, {"content-type": ["text/html"]})
        return [link.url.removeprefix(SITE) for link in page.outlinks]

    assert links(STORMLIKE_WIDE_DISCOVERY=True) == ["/2", "/0", "/de", "/rss"]
    assert links() == []


def test_logout_links_are_told_from_pages_about_logging_out():
    exits = (
        "/logout /a/sign_out/ /?do=logout&t=1 /LogOff.aspx /w?title=Special%3AUserLogout /?logout=1"
    )
    others = "/how-to-logout /logouts /blogout /logout/help /catalog-out"
    assert [p for p in f"{exits} {others}".split() if is_logout(SITE + p)] == exits.split()
    assert all(map(says_logout, ["Log out", " Sign\nOut (ann) ", "[Abmelden]"]))
    assert not says_logout("How to log out")


@pytest.mark.parametrize("wrong", [{"url": "login"}, {"success": " "}, {"fields": 1}, {"page": 1}])
def test_a_wrong_login_setting_does_not_show_the_password(wrong):
    login = {"url": SITE, "fields": {"p": "swordfish"}, "success": "Hello"}
    with pytest.raises(ConfigError, match=r"STORMLIKE_LOGIN = \(hidden\)"):
        LOGIN({"STORMLIKE_LOGIN": login | wrong})
