import json

from tests.support.fetching import FAKE_DNS, alone, probe
from tests.support.web import page, redirect

GUARD = {"addresses.PrivateAddressMiddleware": 910}
HANDLERS = dict.fromkeys(["http", "https"], "scrapy_stormlike.transport.handler.DownloadHandler")


def test_only_seeded_private_hosts_are_reached(project, web):
    inside = web.site(other="secret")
    seeded = web.site({"/away": redirect(inside.url())}, other="ok")
    project.write("dns.json", json.dumps({"inside.test": [inside.host]}))
    alone(project, GUARD, STORMLIKE_ALLOW_PRIVATE=False)
    away, ok, literal, named, unknown = probe(
        project,
        seeded.url("/away"),
        seeded.url(),
        inside.url(),
        f"http://inside.test:{inside.port}/",
        f"http://unknown.test:{inside.port}/",
        prelude=FAKE_DNS,
    )
    assert ok["status"] == 200
    for refused in (away, literal, named):
        assert f"has the private address {inside.host}" in refused["error"]
    assert "DNS lookup failed" in unknown["error"]
    assert inside.hits == []


def test_the_address_that_was_checked_is_the_one_connected_to(project, web):
    seed, public, inside = web.site(other="ok"), web.site(other="public"), web.site(other="secret")
    inside.stop()
    inside.port = public.port
    inside.start()
    project.write("dns.json", json.dumps({"moving.test": [public.host, inside.host]}))
    alone(
        project,
        GUARD,
        STORMLIKE_ALLOW_PRIVATE=False,
        DOWNLOAD_HANDLERS=HANDLERS,
        DNSCACHE_ENABLED=False,
    )
    one_counts_as_public = (
        "from scrapy_stormlike.downloadermiddlewares import addresses\n"
        f"addresses._is_public = {public.host!r}.__eq__\n"
    )
    url = f"http://moving.test:{public.port}/"
    _, first, second = probe(project, seed.url(), url, url, prelude=FAKE_DNS + one_counts_as_public)
    assert first["start"] == "public"
    assert "private address" in second["error"]
    assert inside.hits == []


def test_only_local_pages_lead_to_local_pages(project, web):
    secret = project.write("secret.html", page()).as_uri()
    linked = project.write("linked.html", page()).as_uri()
    start = project.write("start.html", page(linked)).as_uri()
    site = web.site({"/": page(secret, secret.replace("file", "FILE"), "data:,x")})
    middleware = "scrapy_stormlike.spidermiddlewares.locallinks.LocalLinksMiddleware"
    project.configure(ADDONS={}, SPIDER_MIDDLEWARES={middleware: 70})
    project.spiders(f"""
        class Follow(scrapy.Spider):
            name = "follow"
            start_urls = {[start, site.url()]}

            def parse(self, response):
                yield {{"url": response.url}}
                yield from response.follow_all(css="a", meta=response.meta)
    """)
    project.crawl("follow")
    assert {item["url"] for item in project.items()} == {start, linked, site.url()}
