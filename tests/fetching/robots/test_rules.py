import re
from base64 import b64decode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike import RobotsParser
from scrapy_stormlike.fetching.robots import agent_names
from scrapy_stormlike.fetching.robots.paths import PathRules, _Node
from tests.support.data import expectations


def parse(body):
    return RobotsParser.from_crawler(None, body.encode() if isinstance(body, str) else body)


def test_public_cases():
    kinds = {"standard", "crawler-commons"}
    rows = [row for row in expectations("robots") if row["kind"] in kinds and not row["disputed"]]
    wrong = [
        row
        for row in rows
        if parse(b64decode(row["robots_b64"])).allowed(row["url"], row["agent"]) != row["allowed"]
    ]
    assert len(wrong) <= len(rows) / 100
    # Google ignores a group that names a crawler with a digit in its name. We obey it.
    assert {row["agent"] for row in wrong} <= {"AB42bot"}


def test_public_delays_and_sitemaps():
    for row in expectations("robots", "directives.jsonl"):
        parser = parse(b64decode(row["robots_b64"]))
        if "crawl_delay" in row:
            assert parser.crawl_delay(row["agent"]) == row["crawl_delay"], row["source"]
        else:
            assert len(parser.sitemaps) == row["sitemap_count"], row["source"]


@pytest.mark.parametrize(
    ("user_agent", "names"),
    [
        ("Scrapy/2.19 (+https://scrapy.org)", ("scrapy",)),
        ("my_shop (+http://example.org/bot)", ("my_shop",)),
        ("Mozilla/5.0 (compatible; MJ12bot/v1.4; http://example.org/)", ("mj12bot",)),
        ("Mozilla/5.0 (X11) AppleWebKit/537.36 Chrome/120.0 Safari/537.36 Own/1.0", ("own",)),
        ("Mozilla/5.0 (X11; Linux) Gecko/20100101 Firefox/120.0", ("mozilla",)),
        ("One, two", ("one", "two")),
        ("", ()),
    ],
)
def test_agent_names(user_agent, names):
    assert agent_names(user_agent) == names


@pytest.mark.parametrize(
    ("group", "applies"),
    [("storm", False), ("bot", False), ("stormlike-news", False), ("StormLike/2.0", True)],
)
def test_only_the_whole_token_matches(group, applies):
    parser = parse(f"User-agent: {group}\nDisallow: /")
    assert parser.allowed(b"http://a.test/", b"stormlike/1 (+http://a.test/bot)") is not applies


def test_groups_of_several_names_are_merged_and_replace_the_fallback():
    parser = parse(
        "User-agent: a\nDisallow: /a\nUser-agent: *\nDisallow: /\nUser-agent: b\nDisallow: /b"
    )
    assert [parser.allowed(f"http://a.test/{path}", "a,b") for path in "abc"] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(encoding, newline):
    parser = parse(
        "USER-AGENT: *\n\n  disallow : /é # no\n".replace("\n", newline).encode(encoding)
    )
    assert not parser.allowed("http://a.test/%C3%A9", "bot")
    assert parser.allowed("http://a.test/e", "bot")


def test_the_deciding_line():
    parser = parse("User-agent: *\nDisallow: /a\nDisallow: /a/*.pdf$\n\nAllow: /a/open\n")
    assert [
        parser.deciding_line(f"http://a.test{p}", "bot") for p in ("/a/x.pdf", "/a/open", "/b")
    ] == [
        "line 3: Disallow: /a/*.pdf$",
        "line 5: Allow: /a/open",
        None,
    ]


@pytest.mark.parametrize(
    ("value", "seconds"), [("0.5", 0.5), ("nan", None), ("-1", None), ("inf", None)]
)
def test_crawl_delay(value, seconds):
    assert parse(f"User-agent: *\nCrawl-delay: {value}").crawl_delay("bot") == seconds


@given(st.lists(st.sampled_from([b"User-agent: *\n", b"Disallow: /", b"Allow: /"]) | st.binary()))
def test_any_bytes_give_a_verdict_and_a_denial_has_a_line(parts):
    parser = parse(b"".join(parts))
    assert parser.allowed("http://a.test/robots.txt", "bot")
    assert parser.allowed("http://a.test/x", "bot") or parser.deciding_line(
        "http://a.test/x", "bot"
    )


def test_allowing_the_index_page_allows_no_more():
    parser = parse("User-agent: *\nDisallow: /\nAllow: /index.html")
    assert parser.allowed("http://a.test/index.html", "bot")
    assert not parser.allowed("http://a.test/", "bot")


@pytest.mark.parametrize(
    ("rule", "path", "matches"),
    [
        ("/a?u=https%3A%2F%2Fb.test", "/a?u=https://b.test", True),
        ("/a?u=https://b.test", "/a?u=https%3a%2f%2fb.test", True),
        ("/*https%3A%2F%2F", "/a?u=https://b.test", True),
        ("/*https://", "/a?u=https%3A%2F%2Fb.test", True),
        ("/a/b", "/a%2Fb", False),
        ("/a%2fb", "/a%2Fb", True),
        ("/*?", "/why%3F", False),
        ("/%62%61%7A", "/baz", True),
        ("/ツ", "/%e3%83%84", True),
        ("/%E9", "/%E8", False),
        ("/a-%2A.html", "/a-*.html", True),
        ("/a-%2A.html", "/a-b.html", False),
        ("/a-%24", "/a-$", True),
        ("/a$b", "/a$b", True),
        ("/a$", "/a?", False),
        ("/$", "", True),
        ("/a b", "/a%20b#c", True),
    ],
)
def test_escapes(rule, path, matches):
    parser = parse(f"User-agent: *\nDisallow: {rule}")
    assert parser.allowed(f"http://a.test{path}", "bot") is not matches


@given(
    st.lists(st.tuples(st.from_regex(r"[/*][ab*]{0,5}\$?", fullmatch=True), st.booleans())),
    st.text("ab", max_size=6),
)
def test_the_longest_match_decides(rules, path):
    trie = PathRules()
    for pattern, allows in rules:
        trie.add(pattern, allows, (len(pattern), allows))
    matching = [
        (len(p), allows) for p, allows in rules if re.match(p.replace("*", ".*"), f"/{path}")
    ]
    assert trie.match(f"http://a.test/{path}") == max(matching, default=None)


def test_a_url_meets_few_of_many_wildcard_rules(monkeypatch):
    parser = parse(
        "User-agent: *\n" + "".join(f"Disallow: /*/c{n}/*.pdf$\n" for n in range(15_000))
    )
    visited, found = [], _Node.found
    monkeypatch.setattr(_Node, "found", lambda *args: visited.append(1) or found(*args))
    assert not parser.allowed("http://a.test/x/c14999/a.pdf", "bot")
    assert len(visited) == 2
