import time

from scrapy import Spider
from scrapy.crawler import Crawler

from scrapy_stormlike import RobotsParser
from scrapy_stormlike.downloadermiddlewares.robotstxt import Known, RobotsCache
from tests.support.fetching import alone, probe, sent, step
from tests.support.web import Reply, redirect

ROBOTS = {"robotstxt.RobotsTxtMiddleware": 100}
RULES = "User-agent: *\nDisallow: /no"


def robots_hits(site):
    return len(site.hits) - len(site.paths())


def test_nothing_leaks_while_robots_txt_loads(project, web):
    site = web.site({"/robots.txt": lambda hit: time.sleep(0.3) or RULES}, other="ok")
    alone(project, ROBOTS, ROBOTSTXT_OBEY=True)
    project.spiders(f"""
        class Many(scrapy.Spider):
            name = "many"
            start_urls = {[site.url(f"/{kind}{n}") for n in range(10) for kind in ("no", "yes")]}

            def parse(self, response):
                pass
    """)
    log = project.crawl("many").log
    assert sorted(site.paths()) == [f"/yes{n}" for n in range(10)]
    assert robots_hits(site) == 1
    assert "'robotstxt/forbidden': 10" in log


def test_answers_redirects_and_names(project, web):
    def site(answer, **pages):
        return web.site({"/robots.txt": answer, **pages}, other="ok")

    shared, elsewhere = site(RULES), site("", **{"/other.txt": RULES})
    answers = iter([Reply(RULES, 503), RULES])
    allowed = {
        site(Reply(RULES, 404)): True,
        site(Reply(RULES, 401)): True,
        site(Reply("", 403)): False,
        site(redirect("/robots.txt")): True,
        site(redirect("file:///robots.txt")): True,
        site(redirect(shared.url("/robots.txt"))): False,
        shared: False,
        site(redirect(shared.url("/robots.txt"), 301)): False,
        site(redirect(elsewhere.url("/other.txt"))): False,
        elsewhere: True,
        site("User-agent: own\nDisallow: /no"): False,
        site("User-agent: second\nDisallow: /no"): False,
        site("User-agent: ow\nDisallow: /no"): True,
        site("User-agent: *\n#".ljust(88, "#") + "\nDisallow: /nothing"): True,
        site(lambda hit: next(answers)): False,
    }
    down, named = site(Reply("", 500)), site("User-agent: other\nDisallow: /no")
    alone(
        project,
        ROBOTS,
        ROBOTSTXT_OBEY=True,
        USER_AGENT="Own/1.0",
        RETRY_TIMES=1,
        STORMLIKE_ROBOTS_AGENTS="Second",
        STORMLIKE_ROBOTS_403_ALLOW=False,
        STORMLIKE_ROBOTS_CONTENT_LIMIT=102,
    )
    *results, unreachable, as_other, exempt = probe(
        project,
        *[site.url("/no") for site in allowed],
        down.url(),
        {"url": named.url("/no"), "headers": {"User-Agent": "Other/2"}},
        step(shared.url("/no/exempt"), dont_obey_robotstxt=True),
    )
    forbidden = "Refused: Forbidden by robots.txt"
    assert [r.get("error") for r in results] == [
        None if ok else forbidden for ok in allowed.values()
    ]
    assert [bool(site.counts()["/no"]) for site in allowed] == list(allowed.values())
    assert robots_hits(shared) == 1
    assert unreachable["error"] == "Refused: robots.txt unreachable: HTTP 500"
    assert (robots_hits(down), down.paths()) == (2, [])
    assert (as_other["error"], exempt["status"]) == (forbidden, 200)


def test_rules_expire_and_a_project_keeps_its_parser(project, web):
    answers = iter(["shut", "open"])
    site = web.site({"/robots.txt": lambda hit: next(answers)}, other="ok")
    alone(
        project,
        ROBOTS,
        ROBOTSTXT_OBEY=True,
        ROBOTSTXT_PARSER="bot.spiders.Own",
        STORMLIKE_ROBOTS_CACHE_TTL=0,
    )
    parser = """
        class Own:
            @classmethod
            def from_crawler(cls, crawler, body):
                parser = cls()
                parser.allowed = lambda url, agent: body == b"open"
                return parser
    """
    probe(project, site.url("/1"), site.url("/2"), prelude=parser)
    assert site.paths() == ["/2"]


def test_cookies_alone_are_scrapys(project, web):
    site = web.site({"/": Reply("", headers={"Set-Cookie": "a=1"})})
    alone(project, {"cookies.CookiesMiddleware": 700})
    probe(project, site.url(), site.url(), step(site.url(), cookiejar=1))
    assert sent(site, "Cookie") == [None, "a=1", None]


def test_rules_that_await_their_visit_are_never_pushed_out():
    cache = RobotsCache(Crawler(Spider, {"STORMLIKE_ROBOTS_CACHE_SIZE": 2}))
    parser = RobotsParser.from_crawler(None, b"")
    for origin, weight in {"larger than the cache": 9, "late": 1}.items():
        cache.keep_until_used(origin, Known(parser, parser, 0, weight, False, []))
    assert cache.cached("larger than the cache") and not cache.cached("late")
    cache.used("larger than the cache")
    assert not cache.cached("larger than the cache")
