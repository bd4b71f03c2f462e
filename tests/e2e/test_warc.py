"""Archives of whole crawls, judged by other tools."""

import gzip
import random
import re
import threading
import time

from scrapy_stormlike.sinks.warc.records import now
from tests.support import archives
from tests.support.project import wait_for
from tests.support.pywb import pywb, wayback  # noqa: F401
from tests.support.web import Reply, page, redirect

SPIDER = "class Site(StormSpider):\n    name = 'site'\n"


def tagged(state):
    def answer(hit):
        tag = f'"{state["version"]}"'
        if hit.headers["If-None-Match"] == tag:
            return Reply("", 304, {"ETag": tag})
        return Reply(page(text=f"version {state['version']}"), headers={"ETag": tag})

    return answer


def crawl(project, site, **settings):
    return project.start("crawl", "site", "-a", f"seeds={site.url()}", **settings)


def captures(folder, url):
    found = [r for r in archives.read(folder) if r.uri == url and r.kind in ("response", "revisit")]
    return sorted(found, key=lambda record: record.fields["WARC-Date"])


def timestamp(date):
    return re.sub(r"\D", "", date)[:14]


def test_a_killed_resumed_and_repeated_crawl(project, web, tmp_path, request):
    killed = threading.Event()
    numbered = [f"/{n}" for n in range(60)]
    packed = gzip.compress(page(text="packed").encode(), mtime=0)
    site = web.site(
        {
            "/": page("/tagged", "/packed", "/moved", "/missing", *numbered),
            "/tagged": tagged({"version": 1}),
            "/packed": Reply(packed, headers={"Content-Encoding": "gzip"}),
            "/moved": redirect("/target", 301),
            "/target": page(text="target"),
        }
    )

    def numbered_page(hit):
        if len(site.hits) > 30:
            killed.wait(120)
        return page(text=f"page {hit.path}")

    site.pages |= dict.fromkeys(numbered, numbered_page)
    project.spiders(SPIDER)
    project.configure(STORMLIKE_WARC_DIR="warc", STORMLIKE_LEASE="2s")
    folder = project.folder / "warc"

    first = crawl(project, site)
    wait_for(lambda: len(site.hits) > 30 and any(p.stat().st_size for p in folder.glob("*.open")))
    first.kill()
    killed.set()
    [torn] = folder.glob("*.open")
    with torn.open("ab") as file:
        file.write(gzip.compress(b"WARC/1.1\r\nWARC-Type: request\r\n")[:-9])
    crawl(project, site).wait()
    archives.assert_tidy(folder)
    assert torn.with_suffix("").exists()
    everything = {site.url(path) for path in [*site.pages, "/missing", "/robots.txt"]}
    assert {record.uri for record in archives.read(folder, "response")} == everything

    # Replay tools tell captures apart by the second.
    ended = timestamp(now())
    wait_for(lambda: timestamp(now()) > ended)
    project.command("requeue", "--all")
    crawl(project, site).wait()
    archives.assert_verified(folder)
    by_id = {record.fields["WARC-Record-ID"]: record for record in archives.read(folder)}
    for path in ["/tagged", "/packed", *numbered]:
        revisit = captures(folder, site.url(path))[-1]
        original = by_id[revisit.fields["WARC-Refers-To"]]
        assert (revisit.kind, original.kind, original.uri) == ("revisit", "response", revisit.uri)
        profile = "server-not-modified" if path == "/tagged" else "identical-payload-digest"
        assert revisit.fields["WARC-Profile"].endswith(profile)

    with wayback(request.getfixturevalue("pywb"), folder, tmp_path / "pywb") as get:

        def replay(path, which):
            date = captures(folder, site.url(path))[which].fields["WARC-Date"]
            response, body = get(timestamp(date), site.url(path))
            shown = time.strptime(response.headers["Memento-Datetime"], "%a, %d %b %Y %X GMT")
            assert time.strftime("%Y%m%d%H%M%S", shown) == timestamp(date)
            if response.headers["Content-Encoding"]:
                body = gzip.decompress(body)
            return response.status, response.headers["Location"] or body.decode()

        for which in (0, -1):
            assert replay("/7", which) == (200, page(text="page /7"))
            assert replay("/packed", which) == (200, page(text="packed"))
            assert replay("/tagged", which) == (200, page(text="version 1"))
            status, location = replay("/moved", which)
            assert status == 301 and location.endswith("/target")


def test_a_304_never_stands_for_a_version_that_is_not_archived(project, web):
    state = {"version": 1}
    site = web.site({"/": tagged(state)})
    project.spiders(SPIDER)
    project.configure(STORMLIKE_FETCH_INTERVAL="1ms")
    for state["version"], folder in [(1, ""), (1, "warc"), (2, ""), (2, "warc")]:
        crawl(project, site, STORMLIKE_WARC_DIR=folder).wait()
    first, second = captures(project.folder / "warc", site.url())
    assert b"version 1" in first.body and b"version 2" in second.body


def test_a_full_disk_stops_the_crawl_and_loses_nothing(project, web):
    noise = random.Random(1)
    pages = {f"/{n}": page(text=noise.randbytes(250_000).hex()) for n in range(24)}
    site = web.site({"/": page(*pages), **pages})
    project.configure(STORMLIKE_WARC_DIR="warc", STORMLIKE_LEASE="2s")
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))\n"
    project.spiders(limit + SPIDER)
    stopped = crawl(project, site).wait(None)
    assert "WARC records cannot be written to warc" in stopped.log
    assert "'finish_reason': 'stormlike_error'" in stopped.log
    folder = project.folder / "warc"
    archived = {record.uri for record in archives.read(folder, "response")}
    done = {url for url, row in project.export().items() if row["status"] != "DISCOVERED"}
    assert done <= archived and len(archived) < len(pages)

    project.spiders(SPIDER)
    crawl(project, site).wait()
    archives.assert_tidy(folder)
    assert {record.uri for record in archives.read(folder, "response")} >= set(map(site.url, pages))


def test_an_own_spider_with_credentials_and_limits(project, web):
    site = web.site({"/": redirect("/long"), "/long": "x" * 2_000_000})
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"

            async def start(self):
                yield scrapy.Request({site.url()!r}, meta={{"stormlike_metadata": {{"tag": "a"}}}})

            def parse(self, response):
                yield {{"url": response.url}}
    """)
    project.crawl(
        "own",
        STORMLIKE_WARC_DIR="warc",
        STORMLIKE_WARC_METADATA_KEYS="tag",
        STORMLIKE_CONTENT_LIMIT=1000,
        STORMLIKE_AUTH={site.host: {"headers": {"X-Door": "hunter2"}}},
    )
    assert [hit.headers["X-Door"] for hit in site.hits] == ["hunter2"] * 2
    folder = project.folder / "warc"
    archives.assert_tidy(folder)
    assert not any(b"hunter2" in record.block for record in archives.read(folder))
    moved, long = archives.read(folder, "response")
    assert (moved.status, long.fields["WARC-Truncated"]) == (302, "length")
    assert long.head.startswith(b"HTTP/1.1 200 OK\r\nServer: ")
    assert b"\r\nContent-Length: %d\r\n" % len(long.body) in long.head
    assert archives.read(folder, "metadata")[0].block == b"tag: a\r\n"
