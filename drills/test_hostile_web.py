"""The crawl ends, and each URL has a status and, if it failed, a cause."""

import itertools
import json
import ssl
import time

import trustme

from scrapy_stormlike.stores import open_store
from tests.support.web import Reply, page, redirect

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


def drip(hit):
    yield HEAD + b"\r\n"
    while True:
        time.sleep(0.2)
        yield b"x"


def dripping_headers(hit):
    yield HEAD
    for n in itertools.count():
        time.sleep(0.2)
        yield b"X-%d: x\r\n" % n


def raw(data):
    return lambda hit: iter([data])


def test_a_hostile_web(project, web):
    site, listed = web.site(), web.site(other=page())
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("someone-else.test").configure_cert(context)
    bad_certificate = web.site(other=page(), tls=context)
    entries = "".join(f"<url><loc>{listed.url(f'/s{n}')}</loc></url>" for n in range(50_000))
    hostile = {
        "/drip": drip,
        "/dripping-headers": dripping_headers,
        "/silent": lambda hit: time.sleep(30) or page(),
        "/reset": raw(b""),
        "/cut": raw(HEAD + b"Content-Length: 9999\r\n\r\n<p>half"),
        "/endless": lambda hit: itertools.chain([HEAD + b"\r\n"], itertools.repeat(b"<p>x" * 9999)),
        "/ping": redirect("/pong"),
        "/pong": redirect("/ping"),
        "/onward": lambda hit: redirect(hit.path + ("x" if "?" in hit.path else "?x")),
        "/to-file": redirect("file:///etc/hostname"),
        "/to-nowhere": redirect("http://[bad"),
        "/no-status": raw(b"hello\r\n\r\n"),
        "/no-colon": raw(HEAD + b"broken\r\nContent-Length: 1\r\n\r\nx"),
        "/bad-length": raw(HEAD + b"Content-Length: -5\r\n\r\nx"),
        "/bad-chunks": raw(HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\nx"),
        "/bad-gzip": Reply(b"not gzip", headers={"Content-Encoding": "gzip"}),
        "/huge-header": raw(HEAD + b"X: " + b"x" * 1_000_000 + b"\r\n\r\n"),
        "/odd-headers": raw(
            HEAD + b"ETag: \xff\x00\r\nSet-Cookie: \xfe=\x00\r\nContent-Length: 1\r\n\r\nx"
        ),
        "/status-999": Reply(status=999),
        "/nul": b"<title>a\x00b &#0; &#xD800;</title><a href='/a\x00b'>\x00</a>\xed\xa0\x80",
        "/surrogates": Reply(
            "<title>\ud800</title><a href='/\udc00'>x</a>".encode("utf-16", "surrogatepass"),
            headers={"Content-Type": "text/html; charset=utf-16"},
        ),
        "/million": "".join(f"<a href={listed.url(f'/{n}')}>x</a>" for n in range(1_000_000)),
        "/sitemap.xml": Reply(
            f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>',
            headers={"Content-Type": "application/xml"},
        ),
    }
    site.pages |= hostile
    not_tls = web.site(other=page()).url().replace("http:", "https:")
    seeds = [*map(site.url, hostile), listed.url(), bad_certificate.url(), not_tls]
    process = project.start(
        "stormlike", "crawl", *seeds, "--json",
        DOWNLOAD_TIMEOUT=3, STORMLIKE_HOST_BUDGET=200, STORMLIKE_WARC_DIR="warc", ROBOTSTXT_OBEY=False,
    ).wait(timeout=900)  # fmt: skip
    state = json.loads(process.out)
    assert state["run"]["ended"] and not state["due"]
    assert "Traceback" not in process.log, process.log
    with open_store(
        f"sqlite:///{project.folder}/.scrapy/stormlike/status.db", state["crawl"], {}
    ) as store:
        rows = {row.url: row for row in store.scan()}
    for url in seeds:
        print(f"{url:45} {rows[url].status:12} {rows[url].cause}")
    assert all(row.cause or row.status in {"FETCHED", "REDIRECTION"} for row in rows.values())
    assert (
        sum("/s" in url.removeprefix(listed.url("")) for url in rows if listed.host in url)
        == 50_000
    )
    assert rows[bad_certificate.url()].cause == "Bad certificate"
    assert rows[not_tls].cause == "TLS failure"
