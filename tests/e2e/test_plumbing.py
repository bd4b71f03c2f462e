"""Limits, damaged answers and outputs that fail."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.web import Reply


def test_limits_and_damaged_robots_txt(project, web):
    rules = b"User-agent: *\n" + b"".join(b"Disallow: /*/%d/\n" % n for n in range(9000))
    packed = gzip.compress(rules + b"Disallow: /no\n")

    def site(body):
        return web.site({"/robots.txt": Reply(body, 200, {"Content-Encoding": "gzip"})}, other="ok")

    damaged = [
        site(b) for b in (packed[:10], packed[:900], packed[:900] + bytes(99) + packed[999:])
    ]
    whole = site(packed)
    pages = web.site(
        {
            "/title": f"<title>{'a' * 20_000}</title><p>Text",
            "/long": Reply("<p>Text", 200, {"X-Long": "a" * 60_000}),
            "/longer": Reply("<p>Text", 200, {"X-Long": "a" * 270_000}),
        }
    )
    urls = [s.url("/no") for s in (*damaged, whole)]
    urls += [pages.url(path) for path in ("/title", "/long", "/longer")]
    project.write("seeds.csv", "Sites\nName;URL\n" + "".join(f"a;{url}\n" for url in urls))
    project.spiders("class Storm(StormSpider):\n    name = 'storm'")
    log = project.crawl(
        "storm", "-a", "seeds=seeds.csv", code=None, RETRY_TIMES=0, STORMLIKE_DOCUMENT_LIMIT="1MB"
    ).log
    assert [s.paths() for s in (*damaged, whole)] == [[]] * 4
    assert "did not arrive whole" in log
    assert "'robotstxt/forbidden': 1," in log
    assert "'stormlike/cut/title limit': 1," in log
    documents = {item["url"]: item for item in project.items()}
    assert documents.keys() == {pages.url("/title"), pages.url("/long")}, log
    assert documents[pages.url("/title")]["title"] == "a" * 10_000
    assert "'stormlike/failed/header limit': 1," in log


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_an_output_that_fails_is_one_line(project):
    project.command("inject", "-", stdin="".join(f"http://a.test/{n}\n" for n in range(2000)))

    def run(line):
        command = f"{sys.executable} -m scrapy stormlike {line}"
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=project.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, done.stderr

    full = 1, "Error: No space left on device. The output is incomplete.\n"
    assert run("export >/dev/full") == run("status >/dev/full") == full
    assert run("export >&-") == (1, "Error: Standard output is closed.\n")
    assert run("export | head -1") == (0, "")
