"""Filters in real crawls, with the add-on and under Scrapy's own scheduler."""

import json
import threading
from contextlib import closing

import pytest

from tests.support.project import wait_for
from tests.support.web import Reply, page, redirect

OWN_SPIDER = """
from scrapy_stormlike import Document

class Own(scrapy.Spider):
    name = "own"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield Document.from_response(response)
        yield {"plain": response.url}
        yield from response.follow_all(css="a")
"""
STORM_SPIDER = """
class Site(StormSpider):
    name = "site"
"""
FILTERS = """
from scrapy_stormlike import ParseFilter
from scrapy_stormlike.model import Outlink

class Enrich(ParseFilter):
    def filter(self, page):
        if page.url.endswith("/bad"):
            raise ValueError("no good")
        page.title = page.title.upper()
        if page.title == "HOME":
            page.add_subdocument(page.url + "comment").text = "a comment"
            page.outlinks.append(Outlink(page.url + "added"))

class Mark:
    def process_item(self, item):
        if hasattr(item, "metadata"):
            item.metadata["marked"] = ["yes"]
        return item
"""
URL_FILTERS = "scrapy_stormlike.urlfilters"
APACHE = "org.apache.stormcrawler"


def entry(path, **params):
    return {"class": path, "params": params}


def replace_file(project, name, text):
    project.write("draft", text).replace(project.folder / name)


def test_each_part_works_under_scrapys_scheduler(project, web):
    reloaded = threading.Event()
    site = web.site(
        {
            "/start": page("/start", "/cart", "/print/1", "/bad", "/slow", title="Home"),
            "/story/1": page("/deep"),
            "/deep": page("/too-deep"),
            "/slow": lambda hit: reloaded.wait(60) and redirect("/archive/1"),
        },
        other=page(),
    )
    project.spiders(OWN_SPIDER)
    project.write("bot/filters.py", FILTERS)
    project.write("rules.txt", "-/cart\n-/start\n+.\n")
    project.configure(
        ADDONS={},
        ROBOTSTXT_OBEY=True,
        SPIDER_MIDDLEWARES={
            "scrapy_stormlike.spidermiddlewares.urlfilter.UrlFilterMiddleware": 850
        },
        DOWNLOADER_MIDDLEWARES={"scrapy_stormlike.downloadermiddlewares.rules.RulesMiddleware": 60},
        ITEM_PIPELINES={
            "scrapy_stormlike.pipelines.parsefilter.ParseFilterPipeline": 10,
            "bot.filters.Mark": 300,
        },
        EXTENSIONS={"scrapy_stormlike.extensions.liverules.LiveRules": 0},
        STORMLIKE_URL_FILTERS=[
            entry(f"{URL_FILTERS}.RegexNormalizer", rules=[["/print/", "/story/"]]),
            entry(f"{URL_FILTERS}.RegexFilter", file="rules.txt", refresh=0.1),
            entry(f"{URL_FILTERS}.DepthFilter", max_depth=2),
        ],
        STORMLIKE_PARSE_FILTERS=["bot.filters.Enrich"],
    )
    crawl = project.start("crawl", "own", "-a", f"url={site.url('/start')}", "-o", "items.jsonl")
    wait_for(lambda: "/slow" in site.paths() or not crawl.running)
    replace_file(project, "rules.txt", "-(\n")
    wait_for(lambda: "The old rules" in crawl.log or not crawl.running)
    replace_file(project, "rules.txt", "-/archive/\n+.\n")
    wait_for(lambda: "New rules apply" in crawl.log or not crawl.running)
    reloaded.set()
    log = crawl.wait().log

    assert set(site.paths()) == {"/start", "/story/1", "/deep", "/bad", "/slow"}
    assert log.count("rules.txt, line 1: the pattern ( is not valid") == 1
    for rule in "RegexFilter/-/cart", "RegexFilter/-/archive/", "DepthFilter/too deep":
        assert f"'stormlike/filtered/{rule}': 1" in log
    documents = {item["url"]: item for item in project.items() if "url" in item}
    assert set(documents) == set(map(site.url, ["/start", "/startcomment", "/story/1", "/deep"]))
    assert documents[site.url("/start")]["title"] == "HOME"
    comment = documents[site.url("/startcomment")]
    assert (comment["text"], comment["metadata"]) == ("a comment", {"marked": ["yes"]})
    assert {"plain": site.url("/bad")} in project.items()


def test_filters_in_a_storm_spider(project, web):
    links = ["/bad", "/50%", "/a.png", "/private/1", "/Case", *(f"/n/{n}" for n in range(300))]
    site = web.site(
        {
            "/robots.txt": Reply("User-agent: *\nDisallow: /private/"),
            "/": page(*links, title="Home"),
            "/Case": redirect("/case"),
        },
        other=page(),
    )
    project.spiders(STORM_SPIDER)
    project.write(
        "bot/filters.py",
        FILTERS + "from scrapy_stormlike import URLFilter\n"
        "class Wordy(URLFilter):\n"
        "    def filter(self, url, *source): return self.reject(url) if '/n/' in url else url\n",
    )
    names = ["ExtensionFilter", "RobotsFilter", "SelfFilter"]
    project.configure(
        STORMLIKE_URL_FILTERS=[*(f"{URL_FILTERS}.{name}" for name in names), "bot.filters.Wordy"],
        STORMLIKE_PARSE_FILTERS=["bot.filters.Enrich"],
        STORMLIKE_INDEX_URL="sqlite:///index.db",
    )
    log = project.crawl("site", "-a", f"seeds={site.url()}").log

    paths = ["/", "/bad", "/50%", "/Case", "/case", "/added"]
    assert sorted(path.replace("%25", "%") for path in site.paths()) == sorted(paths)
    rows = project.export()
    assert set(rows) == set(map(site.url, [*paths, "/comment"]))
    assert rows[site.url("/comment")]["status"] == "FETCHED"
    assert rows[site.url("/bad")]["status"] == "ERROR"
    assert rows[site.url("/bad")]["metadata"]["error.source"] == ["content filtering"]
    assert project.export("--documents")[site.url("/comment")]["content"] == "a comment"
    assert log.count("'stormlike/filtered/") <= 202


def test_an_excluded_archive_stops_being_fetched_until_the_rule_is_lifted(project, web):
    site = web.site({"/archive/": page("/archive/1", "/news")}, other=page())
    project.spiders(STORM_SPIDER)
    project.configure(
        STORMLIKE_URL_FILTERS=[entry(f"{URL_FILTERS}.RegexFilter", file="rules.txt")],
        STORMLIKE_FETCH_INTERVAL="0.01s",
    )

    def fetched_under(rules, **settings):
        project.write("rules.txt", rules)
        site.hits.clear()
        project.crawl("site", "-a", f"seeds={site.url('/archive/')}", **settings)
        return sorted(site.paths())

    everything = ["/archive/", "/archive/1", "/news"]
    assert fetched_under("+.") == everything
    assert fetched_under("-/archive/\n+.") == ["/archive/", "/news"]
    row = project.export()[site.url("/archive/1")]
    assert (row["status"], row["metadata"]["error.cause"]) == ("ERROR", ["filtered: RegexFilter"])
    assert fetched_under("+.") == everything


@pytest.mark.servers
@pytest.mark.xdist_group("opensearch")
def test_stormcrawlers_wrappers_reload_in_a_running_crawl(project, web, server):
    from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient

    def deny(path):
        return {"rules": [{"scope": "GLOBAL", "patterns": [f"DenyPath {path}"]}]}

    def tag(name):
        return {"collections": [{"name": name, "includePatterns": [".*"]}]}

    def wrapped(root, wrapper, delegate):
        params = {"refresh": "0.1", "delegate": {"class": f"{APACHE}.{delegate}"}}
        return json.dumps({f"{APACHE}.{root}": [entry(f"{APACHE}.opensearch.{wrapper}", **params)]})

    reloaded = threading.Event()
    site = web.site(
        {
            "/": page("/local", "/first", "/slow"),
            "/slow": lambda hit: reloaded.wait(60) and page("/second", "/first/again"),
        },
        other=page(),
    )
    project.spiders(STORM_SPIDER)
    project.write("conf/fast.urlfilter.json", json.dumps(deny("/local")))
    project.write("conf/collections.json", json.dumps(tag("local")))
    project.write(
        "conf/urlfilters.json",
        wrapped(
            "filtering.URLFilters",
            "filtering.JSONURLFilterWrapper",
            "filtering.regex.FastURLFilter",
        ),
    )
    project.write(
        "conf/parsefilters.json",
        wrapped(
            "parse.ParseFilters",
            "parse.filter.JSONResourceWrapper",
            "parse.filter.CollectionTagger",
        ),
    )
    index = server("opensearch").url()
    project.configure(
        STORMLIKE_RULES_URL=index,
        STORMLIKE_URL_FILTERS="conf/urlfilters.json",
        STORMLIKE_PARSE_FILTERS="conf/parsefilters.json",
    )
    with closing(ElasticsearchClient(index, {})) as client:
        client.request("PUT", f"{client.name}/_doc/fast.urlfilter.json", deny("/first"))
        try:
            crawl = project.start("crawl", "site", "-a", f"seeds={site.url()}", "-o", "items.jsonl")
            wait_for(lambda: "/slow" in site.paths() or not crawl.running)
            client.request("PUT", f"{client.name}/_doc/fast.urlfilter.json", deny("/second"))
            client.request("PUT", f"{client.name}/_doc/collections.json", tag("live"))
            wait_for(lambda: crawl.log.count("New rules apply") == 2 or not crawl.running)
            reloaded.set()
            crawl.wait()
        finally:
            client.request("DELETE", client.name)
    assert set(site.paths()) == {"/", "/local", "/slow", "/first/again"}
    tags = {item["url"]: item["metadata"]["collections"] for item in project.items()}
    assert (tags[site.url()], tags[site.url("/slow")]) == (["local"], ["live"])


def test_a_wrong_rule_stops_start_up(project, web):
    site = web.site()
    project.spiders(STORM_SPIDER)
    project.write("rules.txt", "+.\n-[a\n")
    filters = [entry(f"{URL_FILTERS}.RegexFilter", file="rules.txt")]
    crawl = project.crawl(
        "site", "-a", f"seeds={site.url()}", code=1, STORMLIKE_URL_FILTERS=filters
    )
    assert "rules.txt, line 2: the pattern [a is not valid" in crawl.log
    assert not site.hits


def test_a_missing_seed_file_stops_start_up(project):
    project.spiders(STORM_SPIDER)
    log = project.crawl("site", "-a", "seeds=missing.txt", code=1).log
    assert log.count("'missing.txt' is neither a file nor a URL") == 1 and "Traceback" not in log
