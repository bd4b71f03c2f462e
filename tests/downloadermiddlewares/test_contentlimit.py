import gzip
import itertools
import random
import time

import brotli
import pytest
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response
from scrapy.statscollectors import StatsCollector

from scrapy_stormlike.downloadermiddlewares.contentlimit import ContentLimitMiddleware
from tests.support.fetching import alone, probe, step
from tests.support.web import Reply

LIMIT = {"contentlimit.ContentLimitMiddleware": 595}
NOISE = random.Random(1).randbytes(150_000).hex().encode()
SITEMAP = b"<?xml version='1.0'?><urlset>" + NOISE
# Stands in for the middleware that shows the metadata to the callback.
SHOWN = {"responsemetadata.ResponseMetadataMiddleware": 587}


def endless(content_type, chunk, pause=0.0, more=""):
    def answer(hit):
        yield f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n{more}\r\n".encode()
        for _ in itertools.count():
            yield chunk
            time.sleep(pause)

    return answer


def encoded(body, coding="gzip"):
    compress = gzip.compress if coding == "gzip" else lambda data: brotli.compress(data, quality=1)
    return Reply(compress(body), headers={"Content-Encoding": coding})


def test_bodies_are_cut_and_marked(project, web):
    cases = {
        "/exact": (b"x" * 1000, 1000, None),
        "/long": (b"x" * 1001, 1000, "length"),
        "/small-gzip": (encoded(b"<html>ok"), 8, None),
        "/expands": (encoded(b"x" * 5_000_000), 1000, "length"),
        "/long-gzip": (encoded(NOISE), 1000, "length"),
        "/long-brotli": (encoded(NOISE[:9000], "br"), 1000, "length"),
        "/endless": (endless("text/html", b"x" * 999), 1000, "length"),
        "/radio": (endless("audio/mpeg", b"x" * 999), 1000, "length"),
        "/huge": (
            endless("text/html", b"x" * 999, more=f"Content-Length: {2**40}\r\n"),
            1000,
            "length",
        ),
        "/sitemap": (SITEMAP, len(SITEMAP), None),
        "/sitemap-gzip": (encoded(SITEMAP), len(SITEMAP), None),
        "/pdf": (encoded(b"%PDF-" + bytes(5000)), 5005, None),
        "/huge-pdf": (b"%PDF-" + NOISE * 2, 400_000, "length"),
    }
    site = web.site({path: case[0] for path, case in cases.items()}, other=NOISE)
    alone(project, LIMIT | SHOWN, STORMLIKE_CONTENT_LIMIT=1000, STORMLIKE_DOCUMENT_LIMIT=400_000)
    results = probe(
        project,
        *map(site.url, cases),
        step(site.url("/said"), {"isSitemap": True}),
        step(site.url("/own"), {"http.content.limit": 5}),
        step(site.url("/none"), {"http.content.limit": -1, "protocol.http.trimmed.reason": "old"}),
        step(site.url("/bad"), {"http.content.limit": "lots"}),
    )
    expected = [case[1:] for case in cases.values()]
    expected += [(len(NOISE), None), (5, "length"), (len(NOISE), None), (1000, "length")]
    reasons = [r["metadata"].get("protocol.http.trimmed.reason", [None])[0] for r in results]
    assert [(r["length"], reason) for r, reason in zip(results, reasons, strict=True)] == expected
    assert ["trimmed" in r["flags"] for r in results] == [bool(reason) for reason in reasons]
    assert [int(r["metadata"]["fetch.byteLength"][0]) for r in results] == [n for n, _ in expected]
    assert (results[2]["type"], results[4]["start"]) == ("HtmlResponse", NOISE[:40].decode())
    assert set(site.counts().values()) == {1}


def test_alone_only_requests_with_a_limit_are_cut(project, web):
    broken = [b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nabc"]
    site = web.site(
        {"/drip": endless("text/html", b"x", 0.02), "/broken": lambda hit: broken}, other=NOISE
    )
    alone(project, LIMIT, DOWNLOAD_FAIL_ON_DATALOSS=False)
    whole, drip, cut = probe(
        project,
        site.url(),
        step(site.url("/drip"), {"http.content.limit": 9999}, download_timeout=4),
        site.url("/broken"),
    )
    assert (whole["length"], whole["flags"]) == (len(NOISE), [])
    assert "trimmed" in drip["flags"] and "trimmed" in cut["flags"]
    assert "'stormlike/trimmed/time': 1" in project.processes[-1].log
    assert site.counts()["/drip"] == 1


@pytest.mark.parametrize(("others", "retried", "timeout"), [(99, 0, 120), (9, 0, 0), (99, 2, 0)])
def test_a_body_that_others_crowded_out_is_given_longer(others, retried, timeout, monkeypatch):
    crawler = Crawler(Spider, {"STORMLIKE_CONTENT_LIMIT": 999})
    crawler.spider, crawler.stats = Spider.from_crawler(crawler, "a"), StatsCollector(crawler)
    middleware = ContentLimitMiddleware(crawler)
    meta = {"download_timeout": 60, "retry_times": retried}
    request, other = Request("http://a.test/", meta=meta), Request("http://b.test/")
    send, headers = crawler.signals.send_catch_log, Headers({"Content-Length": "99"})
    for each in (request, other):
        middleware.process_request(each)
        send(signals.headers_received, request=each, headers=headers, body_length=99)
    send(signals.bytes_received, request=other, data=bytes(others))
    later = time.monotonic() + 50
    monkeypatch.setattr(time, "monotonic", lambda: later)
    send(signals.bytes_received, request=request, data=b"x", dont_log=StopDownload)
    result = middleware.process_response(request, Response(request.url, body=b"x"))
    assert result.meta["download_timeout"] == timeout if timeout else "trimmed" in result.flags
