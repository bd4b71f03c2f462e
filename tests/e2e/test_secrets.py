"""Secrets that the user gave go to their site, and nowhere else."""

import gzip
import json
import sqlite3
from contextlib import closing
from urllib.parse import quote

from tests.support import archives
from tests.support.fetching import probe
from tests.support.web import Reply, page, redirect

KEY, OTHER_KEY, SECRET, HEADER = "Kq7xw2Lm9z", "Jp3vn8Rt4y", "Vb5/cd+6Hs", "Wd4fg7Yu1e"
SITE = "class Site(StormSpider):\n    name = 'site'\n"
KEEP_ALL = {
    "STORMLIKE_WARC_DIR": "warc",
    "STORMLIKE_INDEX_URL": "sqlite:///index.db",
    "STORMLIKE_STORE_HEADERS": True,
    "STORMLIKE_WARC_METADATA_KEYS": ["url.path", "protocol.set-header"],
    "STORMLIKE_INDEX_MAPPING": ["url.path", "protocol.set-header", "parse.title=title"],
    "LOG_LEVEL": "DEBUG",
}


def outputs(project):
    folder = project.folder
    with closing(sqlite3.connect(folder / "index.db")) as index:
        found = {"index": "\n".join(index.iterdump())}
    for path in [*folder.glob("process*"), *folder.glob("*.jsonl"), *folder.glob("warc/*")]:
        data = path.read_bytes()
        found[path.name] = (gzip.decompress(data) if path.suffix == ".gz" else data).decode(
            "latin-1"
        )
    return found


def assert_hidden(project, *secrets):
    for name, text in outputs(project).items():
        assert not [line for line in text.splitlines() if any(s in line for s in secrets)], name


def test_a_seeds_secrets_reach_no_output(project, web):
    def home(hit):
        links = [f"/echo?back={quote(hit.path, '')}", f"/moved?api_key={KEY}", f"/broken?k={KEY}"]
        ordinary = ["/list?key=color", "/list?page_token=a1b2c3d4e5"]
        html = page(*links, *ordinary, title=hit.path, text=f"walrus {hit.headers['X-Tenant']}")
        return Reply(gzip.compress(html.encode()), headers={"Content-Encoding": "gzip"})

    site = web.site(
        {"/": home, "/moved": redirect(f"/new/{KEY}"), "/broken": lambda hit: iter([b"junk"])},
        other=page(text="narwhal ?api_key=YOUR_KEY"),
    )
    seed = site.url(f"/?api_key={KEY}&client_secret={quote(SECRET, '')}")
    project.write("seeds", f"{seed}\tprotocol.set-header=X-Tenant={HEADER}\n")
    project.spiders(SITE)
    project.configure(**KEEP_ALL, RETRY_ENABLED=False)
    project.crawl("site", "-a", "seeds=seeds")

    (first,) = [hit for hit in site.hits if hit.path.startswith("/?")]
    assert (site.url(first.path), first.headers["X-Tenant"]) == (seed, HEADER)
    assert f"/new/{KEY}" in site.paths()
    items = {item["url"]: item for item in project.items()}
    assert len(items) == 5
    for path in ("/list?key=color", "/list?page_token=a1b2c3d4e5"):
        assert "?api_key=YOUR_KEY" in items[site.url(path)]["text"]
    assert project.export().keys() > items.keys()
    for url in (seed, project.items()[0]["url"]):
        assert "FETCHED" in project.command("explain", url).out
    assert "walrus" in project.command("search", "walrus").out
    project.command("status")
    project.command("replay", "warc", STORMLIKE_INDEX_URL="sqlite:///again.db")
    assert (
        "walrus"
        in project.command("search", "walrus", STORMLIKE_INDEX_URL="sqlite:///again.db").out
    )
    assert_hidden(project, KEY, "Vb5", HEADER)
    archives.assert_verified(project.folder / "warc")
    responses = archives.read(project.folder / "warc", "response")
    assert sorted(r.status for r in responses if "X-Crawler-Redacted" in r.fields) == [200, 302]


def test_pages_stay_apart_and_keep_their_urls_in_a_run_without_seeds(project, web):
    site = web.site(other=lambda hit: page(text=f"walrus {len(site.hits)}"))
    project.spiders(SITE)
    project.configure(**KEEP_ALL)
    project.command("inject", *(site.url(f"/?token={key}") for key in (KEY, OTHER_KEY)))
    project.crawl("site")
    project.command("requeue", "--all")
    project.crawl("site")
    urls = [item["url"] for item in project.items()]
    assert (len(urls), len(set(urls))) == (4, 2)
    assert {r.uri for r in archives.read(project.folder / "warc", "response")} > set(urls)
    hits = json.loads(project.command("search", "walrus", "--json").out)
    assert all(json.dumps(hits).count(url) == 1 for url in urls)
    assert_hidden(project, KEY, OTHER_KEY)


def test_an_own_spider_keeps_its_items_and_tells_no_other_site(project, web):
    other = web.site(other="ok")
    site = web.site({"/": page(other.url(), "/next")}, other="ok")
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = ["{site.url(f"/?api_key={KEY}")}"]

            def parse(self, response):
                yield {{"url": response.url}}
                yield from response.follow_all(css="a")
                if response.url.endswith("/next"):
                    yield response.follow("/api?access_token={OTHER_KEY}", self.fail)

            def fail(self, response):
                raise ValueError(f"{{response.url}} as {{self.pw}}")
    """)
    project.configure(**KEEP_ALL)
    project.run("crawl", "own", "-a", f"pw={HEADER}", "-o", "own.jl")
    assert {"url": site.url(f"/?api_key={KEY}")} in project.items("own.jl")
    referers = {hit.path: hit.headers["Referer"] for hit in site.hits}
    assert referers["/next"] == site.url(f"/?api_key={KEY}")
    assert other.hits[0].headers["Referer"].startswith(site.url("/?api_key=***"))
    assert "ValueError: http" in project.processes[0].log
    assert_hidden(project, KEY, OTHER_KEY, HEADER)


def test_a_link_or_redirect_takes_no_secret_to_another_site(project, web):
    other = web.site(other="ok")
    site = web.site(
        {
            "/": lambda hit: page(other.url(f"/share?u={quote(hit.path, '')}"), "/away"),
            "/away": redirect(other.url(f"/in?api_key={KEY}")),
        }
    )
    project.command("crawl", site.url(f"/?api_key={KEY}"), other.url())
    assert sorted(path.partition("?")[0] for path in other.paths()) == ["/", "/in", "/share"]
    assert KEY not in str(other.paths())


def test_the_warc_extension_alone_leaves_out_a_start_urls_secrets(project, web):
    site = web.site(other=lambda hit: hit.path)
    extensions = {"scrapy_stormlike.extensions.warc.WarcWriter": 0}
    project.configure(ADDONS={}, EXTENSIONS=extensions, STORMLIKE_WARC_DIR="warc")
    probe(project, site.url(f"/?api_key={KEY}"))
    (response,) = archives.read(project.folder / "warc", "response")
    assert response.uri == site.url(response.body.decode()) and KEY not in response.uri
