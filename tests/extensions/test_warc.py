"""The extension alone, under Scrapy's own scheduler."""

import gzip
import random
import re
import ssl

import pytest
import trustme

from scrapy_stormlike.sinks.warc.records import digest
from tests.support import archives
from tests.support.project import ADDON, wait_for
from tests.support.proxies import http_proxy
from tests.support.web import Reply, page, redirect

SPIDER = """
import scrapy

class Plain(scrapy.Spider):
    name = "plain"

    async def start(self):
        for url in self.urls.split():
            method, body = ("POST", "pin=hunter2") if url.endswith("/login") else ("GET", "")
            yield scrapy.Request(url, method=method, body=body, cookies={"id": "hunter2"})

    def parse(self, response):
        yield {"url": response.url, "size": len(response.body)}
"""
SLOW_DISK = """
import pathlib, time
from scrapy_stormlike.extensions import warc

def write(self, groups, close, write=warc.Series.write):
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    write(self, groups, close=close)

warc.Series.write, warc._MOST_BACKLOG = write, 100_000
"""
PACKED = gzip.compress(page(text="squeezed " * 500).encode())
QUIRKY = (
    b"HTTP/1.1 200 All Right\r\nzeta: 1\r\nX-ODD:caf\xe9\r\nzeta: 2\r\ncontent-length: 2\r\n\r\n"
)


def chunked(size):
    def answer(hit):
        yield b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
        for start in range(0, len(PACKED), size):
            chunk = PACKED[start : start + size]
            yield b"%x\r\n%s\r\n" % (len(chunk), chunk)
        yield b"0\r\n\r\n"

    return answer


@pytest.fixture
def folder(project):
    project.write("bot/spiders.py", SPIDER)
    project.configure(
        ADDONS={},
        EXTENSIONS={"scrapy_stormlike.extensions.warc.WarcWriter": 0},
        STORMLIKE_WARC_DIR="warc",
    )
    return project.folder / "warc"


def urls(site, *paths):
    return "-a", "urls=" + " ".join(site.url(path) for path in paths)


def test_every_exchange_is_archived_as_it_came(project, web, folder):
    site = web.site(
        {
            "/robots.txt": "User-agent: *\nAllow: /\n",
            "/301": redirect("/302", 301),
            "/302": redirect("/200"),
            "/200": Reply("arrived", headers={"Set-Cookie": "id=hunter2"}),
            "/503": Reply("busy", 503),
            "/sevens": chunked(7),
            "/fifties": chunked(50),
            "/quirky": lambda hit: [b"HTTP/1.1 103 Early\r\n\r\n", QUIRKY[:20], QUIRKY[20:], b"ok"],
            "/cut": lambda hit: [b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf"],
            "/login": "welcome",
        }
    )
    paths = "/301", "/404", "/503", "/sevens", "/fifties", "/quirky", "/cut", "/login"
    project.crawl(
        "plain",
        *urls(site, *paths),
        ROBOTSTXT_OBEY=True,
        DOWNLOAD_FAIL_ON_DATALOSS=False,
        DEFAULT_REQUEST_HEADERS={"Authorization": "Bearer hunter2", "X-Kept": "yes"},
        STORMLIKE_WARC_INFO={"operator": "ops@example.org"},
    )
    archives.assert_verified(folder)
    info, *rest = archives.read(folder)
    assert b"operator: ops@example.org\r\n" in info.block and b"robots: obey\r\n" in info.block
    assert not any(b"hunter2" in record.block for record in rest)
    requests, responses = rest[::2], rest[1::2]
    assert sorted(r.uri for r in responses) == sorted(site.url(hit.path) for hit in site.hits)
    for request, response in zip(requests, responses, strict=True):
        assert (request.kind, response.kind, request.uri) == ("request", "response", response.uri)
        assert request.fields["WARC-Concurrent-To"] == response.fields["WARC-Record-ID"]
        assert response.fields["WARC-Warcinfo-ID"] == info.fields["WARC-Record-ID"]
        assert response.fields["WARC-IP-Address"] == site.host
        assert response.fields["WARC-Payload-Digest"] == digest(response.body)

    by_path = {response.uri.removeprefix(site.url("")): response for response in responses}
    for status in (200, 301, 302, 404, 503):
        assert by_path[f"/{status}"].status == status
    assert by_path["/quirky"].block == QUIRKY + b"ok"
    assert by_path["/cut"].fields["WARC-Truncated"] == "disconnect"
    assert b"\r\nContent-Length: 4\r\n" in by_path["/cut"].head
    for path in ("/sevens", "/fifties"):
        assert by_path[path].block == (
            b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nX-Crawler-Transfer-Encoding: chunked\r\n"
            b"Content-Length: %d\r\n\r\n%s" % (len(PACKED), PACKED)
        )
    [hit] = [hit for hit in site.hits if hit.path == "/200"]
    [request] = [request for request in requests if request.uri == site.url("/200")]
    sent = [f"{k}: {v}" for k, v in hit.headers.items() if "hunter2" not in v]
    assert request.head.decode().splitlines() == ["GET /200 HTTP/1.1", *sent]


@pytest.mark.parametrize("add_on", [False, True])
def test_heads_are_kept_as_they_came_over_tls_and_through_a_tunnel(project, web, folder, add_on):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.2").configure_cert(context)
    direct, far = (
        web.site({"/quirky": lambda hit: [QUIRKY, b"ok"]}, other="kept alive", tls=context)
        for _ in range(2)
    )
    paths = "/1", "/2", "/quirky"
    with http_proxy([far], "u:hunter2") as proxy:
        project.write(
            "bot/proxy.py",
            f"""class Choose:
    def process_request(self, request):
        if {far.host!r} in request.url:
            request.meta["proxy"] = "http://u:hunter2@{proxy.address}"
""",
        )
        project.configure(DOWNLOADER_MIDDLEWARES={"bot.proxy.Choose": 1})
        if add_on:
            project.configure(ADDONS=ADDON, EXTENSIONS={})
        project.crawl(
            "plain",
            "-a",
            "urls=" + " ".join(site.url(path) for site in (direct, far) for path in paths),
            CONCURRENT_REQUESTS_PER_DOMAIN=1,
            DOWNLOAD_VERIFY_CERTIFICATES=False,
        )
    assert proxy.targets
    assert not any(b"Proxy-Authorization" in record.block for record in archives.read(folder))
    by_url = {record.uri: record for record in archives.read(folder, "response")}
    for site, address in [(direct, direct.host), (far, None)]:
        *plain, quirky = records = [by_url[site.url(path)] for path in paths]
        assert quirky.block == QUIRKY + b"ok"
        assert all(record.head.startswith(b"HTTP/1.1 200 OK\r\nServer: ") for record in plain)
        assert {record.fields.get("WARC-IP-Address") for record in records} == {address}


def test_a_slow_disk_holds_the_crawl_back(project, web, folder):
    site = web.site(other="x" * 10_000)
    project.write("bot/spiders.py", SPIDER + SLOW_DISK)
    paths = [f"/{n}" for n in range(150)]
    crawl = project.start("crawl", "plain", *urls(site, *paths), LOGSTATS_INTERVAL=0.2)

    def stands_still():
        counts = re.findall(r"Crawled (\d+) pages", crawl.log)[-5:]
        return len(counts) == 5 and len(set(counts)) == 1 and int(counts[0]) >= 10

    wait_for(stands_still)
    assert len(site.hits) < 50
    project.write("go", "")
    crawl.wait()
    assert len(archives.read(folder, "response")) == len(paths)


def test_headers_are_rebuilt_under_a_handler_that_hides_them(project, web, folder):
    project.write(
        "bot/handler.py",
        """from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler

class Wrapper:
    lazy = True

    @classmethod
    def from_crawler(cls, crawler):
        self, inner = cls(), HTTP11DownloadHandler.from_crawler(crawler)
        self.download_request, self.close = inner.download_request, inner.close
        return self
""",
    )
    site = web.site({"/": lambda hit: [QUIRKY + b"ok"]})
    process = project.crawl(
        "plain", *urls(site, "/"), DOWNLOAD_HANDLERS={"http": "bot.handler.Wrapper"}
    )
    assert "WARC rebuilds them" in process.log
    [response] = archives.read(folder, "response")
    assert response.block == (
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nZeta: 1\r\nZeta: 2\r\nX-Odd: caf\xe9\r\n\r\nok"
    )


def test_an_idle_file_is_closed_while_the_crawl_goes_on(project, web, folder):
    site = web.site(
        {"/": "now", "/slow": lambda hit: wait_for(lambda: archives.files(folder)) and "x"}
    )
    project.crawl("plain", *urls(site, "/", "/slow"), STORMLIKE_WARC_MAX_AGE="100ms")
    archives.assert_tidy(folder)
    assert len(archives.files(folder)) == len(project.items()) == 2


def test_a_full_disk_stops_the_crawl(project, web, folder):
    site = web.site(other=random.Random(1).randbytes(400_000))
    project.write(
        "bot/spiders.py",
        SPIDER + "\nimport resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\n",
    )
    paths = [f"/{n}" for n in range(300)]
    process = project.crawl("plain", *urls(site, *paths), DOWNLOAD_DELAY=0.2, CONCURRENT_REQUESTS=1)
    assert re.search(r"ERROR: WARC records cannot be written to warc .*too large", process.log)
    assert "'finish_reason': 'warc_error'" in process.log
    assert len(site.hits) < 300 and not list(folder.glob("*.open"))
