import json

import pytest

from tests.support.data import data_folder
from tests.support.web import Reply, page, redirect

GERMAN = "Die Katze schläft den ganzen Tag auf dem warmen Ofen und wacht erst am Abend auf."


def parse(project, *args, **settings):
    return json.loads(project.command("parse", *args, "--json", **settings).out)


def urls(entries):
    return [entry["url"] for entry in entries]


def files(project):
    return {path for path in project.folder.rglob("*") if path.is_file()} - {
        *project.folder.glob("process*"),
        *project.folder.rglob("*.pyc"),
    }


def test_a_url_is_fetched_through_the_middlewares_and_nothing_is_stored(project, web):
    other = web.site()
    site = web.site(
        {
            "/robots.txt": Reply("User-agent: *\nDisallow: /private"),
            "/old": redirect("/new/"),
            "/new/": page("a", "a.png", other.url(), title="Katze", text=GERMAN),
        }
    )
    project.spiders(
        """
        class Site(StormSpider):
            name = "site"
            custom_settings = {"USER_AGENT": "sitebot", "ITEM_PIPELINES": {"no.such.Pipeline": 1}}
        """
    )
    project.configure(
        STORMLIKE_METADATA_TRANSFER=["team"],
        STORMLIKE_WARC_DIR="warc",
        STORMLIKE_INDEX_URL="sqlite:///index.db",
        FEEDS={"items.jsonl": {"format": "jsonlines"}},
        HTTPCACHE_ENABLED=True,
    )
    before = files(project)

    result = parse(project, f"{site.url('/old')}\tteam=red", "--meta", "depth=2")
    assert (result["url"], result["title"], result["lang"]) == (site.url("/new/"), "Katze", "de")
    assert result["metadata"]["format"] == ["html"]
    (link,) = result["outlinks"]
    assert link["url"] == site.url("/new/a")
    assert link["metadata"].items() >= {"team": ["red"], "depth": ["3"]}.items()
    assert [entry["filter"] for entry in result["rejected"]] == ["ExtensionFilter", "scope"]
    assert {hit.headers["User-Agent"] for hit in site.hits} == {"sitebot"}

    refused = project.command("parse", site.url("/private"), code=1)
    assert "was not fetched: Forbidden by robots.txt" in refused.log
    assert site.paths() == ["/old", "/new/"]
    assert files(project) == before


def test_a_file_outside_a_project_for_people(project):
    (project.folder / "scrapy.cfg").unlink()
    project.write("saved", page("a.png", "//other.test/", title="Hi\x1b[2J"))
    done = project.command("parse", "saved", "--url", "https://example.org/", "--no-filters")
    assert "Outlinks (2)\n  https://example.org/a.png\n" in done.out
    assert "Title     Hi\ufffd[2J" in done.out
    assert done.log == ""


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["example.org/a"], "example.org/a cannot be read: No such file"),
        (["scrapy.cfg", "-s", "STORMLIKE_URL_FILTERS=no.json"], "no.json does not exist"),
    ],
)
def test_a_mistake_is_told_without_a_traceback(project, args, message):
    log = project.command("parse", *args, code=1).log
    assert message in log
    assert "Traceback" not in log


@pytest.mark.parametrize("version", ["1.11", "3.4"])
def test_stormcrawlers_templates(project, version):
    folder = data_folder("stormcrawler-configs") / version
    links = ["/a/./b#c", "/p&x=1", "//cdn.example.org/", "/", "/50%", "/a.gif", "//other.test/"]
    project.write("a.html", page(*links, title="Cats") + "<article>Lions</article>")
    settings = {
        f"STORMLIKE_{kind.upper()}_FILTERS": folder / f"{kind}filters.json"
        for kind in ("url", "parse", "jsoup")
        if (folder / f"{kind}filters.json").exists()
    }
    result = parse(project, "a.html", "--url", "http://example.org/", **settings)
    assert urls(result["outlinks"]) == [
        "http://example.org/a/b",
        "http://example.org/p?x=1",
        "http://cdn.example.org/",
    ]
    assert [entry["filter"] for entry in result["rejected"]] == [
        "SelfURLFilter",
        "BasicURLNormalizer",
        "RegexURLFilter",
        "HostURLFilter",
    ]
    assert result["metadata"]["parse.title"] == ["Cats"]
    assert (result["text"] == "Lions\n") == (version == "1.11")
