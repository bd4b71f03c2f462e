"""A worker and its document readers stay under 1 GB, whatever 64 hosts send at once."""

import gzip
import io
import os
import time
from contextlib import suppress
from pathlib import Path

import pypdfium2
import pytest

from drills.stores import write_spider
from tests.support.web import Reply

HOSTS = int(os.environ.get("STORMLIKE_DRILL_HOSTS", "64"))
SIZE = 60_000_000
TAGS = ["b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"]


def pdf():
    document, file = pypdfium2.PdfDocument.new(), io.BytesIO()
    document.new_page(100, 100)
    document.new_attachment("noise").set_data(os.urandom(SIZE))
    document.save(file)
    return Reply(file.getvalue(), headers={"Content-Type": "application/pdf"})


def long_page():
    return b"<title>Long</title><p>word<script>" + b"var x = 1;\n" * (SIZE // 11) + b"</script>"


def formatting(paragraphs):
    opened = "".join(f"<{tag} id={n}>" for tag in TAGS for n in range(8))
    return Reply(f"<p>{opened}" + "<p>x" * paragraphs)


BODIES = {
    "pdf": pdf,
    "page": lambda: Reply(long_page()),
    "gzip": lambda: Reply(gzip.compress(long_page()), headers={"Content-Encoding": "gzip"}),
    "tags": lambda: Reply("<p><i>x</i>" * 330_000),
    "formatting-80k": lambda: formatting(20_000),
    "formatting-400k": lambda: formatting(100_000),
}


def peaks(pid):
    """The most memory that the process, and each of its children, has had so far."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError, KeyError):
            status = dict(line.partition(":")[::2] for line in file.read_text().splitlines())
            if pid in {int(status["Pid"]), int(status["PPid"])}:
                found[int(status["Pid"])] = int(status["VmHWM"].split()[0]) * 1024
    return found


@pytest.mark.parametrize(
    ("kind", "body"), [*(("storm", body) for body in BODIES), ("own", "page"), ("own", "gzip")]
)
def test_memory_is_bounded(project, web, kind, body):
    reply = BODIES[body]()
    sites = [web.site({"/": reply}) for _ in range(HOSTS)]
    write_spider(project, kind, [site.url() for site in sites])
    # On a busy machine, 4 GB take a while even over loopback.
    project.configure(CONCURRENT_REQUESTS=64, DOWNLOAD_TIMEOUT=600, DOWNLOAD_WARNSIZE=0)
    process = project.start("crawl", "site", "-o", "items.jsonl")
    seen = {}
    while process.running:
        seen |= peaks(process.popen.pid)
        time.sleep(0.5)
    process.wait()
    print(f"{kind} {body}: {sum(seen.values()) / 1e6:.0f} MB in {len(seen)} processes")
    assert sum(seen.values()) < 1e9
    assert all(site.paths() == ["/"] for site in sites)
    if body.startswith("formatting"):
        assert "DISCOVERED" not in {row["status"] for row in project.export().values()}
    else:
        assert len(project.items()) == HOSTS, process.log[-1000:]
