"""Crawl with the last release, taken from git, to have data that it really stored.

`python -m tests.released.make` rewrites `data/`, which is on SQLite. `make compat` does the same on
every server, and tests that.
"""

import gzip
import io
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from tests.released.shop import CRAWLS, PAGES, PRODUCTS, RECRAWL, ROOT, STUCK, Shop
from tests.support.project import Project, wait_for
from tests.support.web import Web

COMMIT = "d57608b"
DATA = Path(__file__).parent / "data"
STATUS_URL, INDEX_URL = "sqlite:///status.db", "sqlite:///index.db"

URLS = [
    "http://shop.test",
    "HTTP://Shop.TEST:80/A/b",
    "https://shop.test:443/a#part",
    "http://shop.test:8080/a/./b/../c//d",
    "http://shop.test/?b=2&a=1&a=0&empty=&bare",
    "http://shop.test/a?",
    "http://shop.test/a b?q=a b+c%20d",
    "http://shop.test/%7euser/%2f%2F?q=%7e%2f",
    "http://shop.test/caf\xe9?q=\xe9",
    "http://shop.test/caf%C3%A9?q=%E9",
    "http://shop.test/100%/%zz",
    "http://shop.test/a;v=1?x=1;y=2",
    "http://shop.test/[a]|{b}^?q=[1]|'\"",
    "http://shop.test/#!/route",
    "http://shop.test./dot",
    "http://b\xfccher.test/\u8718\u86db",
    "http://fa\xdf.test/",
    "http://user:pw@shop.test/private",
    "http://[::1]:81/",
]
KEYS_SPIDER = f"""
from scrapy.http import JsonRequest

class Answer:
    def process_request(self, request):
        return scrapy.http.HtmlResponse(request.url, body=b"")

class Keys(scrapy.Spider):
    name = "keys"
    custom_settings = {{"DOWNLOADER_MIDDLEWARES": {{Answer: 1}}, "ROBOTSTXT_OBEY": False}}

    async def start(self):
        yield scrapy.Request("{ROOT}/start", self.more, dont_filter=True)

    def more(self, response):
        yield from map(scrapy.Request, {URLS!r})
        yield scrapy.Request("{ROOT}/head", method="HEAD")
        yield scrapy.Request("{ROOT}/get", body="with a body")
        yield scrapy.Request("{ROOT}/verbatim?b=1&a=2", meta={{"verbatim_url": True}})
        yield scrapy.Request("{ROOT}/form?b=1&a=2", method="POST", body="q=caf%C3%A9")
        yield JsonRequest("{ROOT}/json", data={{"b": 1, "a": [2]}})
        yield from (scrapy.Request("{ROOT}/twice", dont_filter=True) for _ in range(2))

    def parse(self, response):
        pass

class Fingerprinter:
    def fingerprint(self, request):
        return scrapy.utils.request.fingerprint(request, include_headers=["Accept"])
"""
FINGERPRINTERS = {
    "default": {},
    "own": {"REQUEST_FINGERPRINTER_CLASS": "bot.spiders.Fingerprinter"},
}


def row_keys(project, fingerprinter, **settings):
    """`[url, key]` for each row of a real crawl. A middleware answers, so nothing is sent."""
    project.spiders(KEYS_SPIDER)
    project.run(
        "crawl", "keys", STORMLIKE_CRAWL=fingerprinter, **FINGERPRINTERS[fingerprinter], **settings
    )
    lines = project.command(
        "export", "--full", "--crawl", fingerprinter, **settings
    ).out.splitlines()
    return sorted([row["url"], row["key"]] for row in map(json.loads, lines) if "key" in row)


def check_out(folder):
    """Return what to put on the path to have the release."""
    command = ["git", "archive", COMMIT, "scrapy_stormlike"]
    archive = subprocess.run(command, cwd=DATA.parents[2], capture_output=True, check=False)
    if archive.returncode:
        sys.exit(f"This needs the commit {COMMIT}. In a shallow clone: git fetch --unshallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder


@contextmanager
def running(release):
    """Processes that start meanwhile run the release."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(release)):
        yield


def make_crawls(shop):
    """Leave each crawl in the project's store, and its full export beside it."""
    project, settings = shop.project, dict(shop.project.settings)
    project.configure(**RECRAWL)
    project.run("crawl", "finished")
    project.run("crawl", "site")
    project.command("inject", "--crawl", "injected", f"{ROOT}/about")
    project.run("crawl", "injected")
    project.command("inject", "--crawl", "injected", f"{ROOT}/news")

    project.command(
        "inject", "--crawl", "continuous", project.write("seeds", f"{ROOT}/news\tsection=news\n")
    )
    shop.site.hits.clear()
    worker = project.start("crawl", "continuous")
    wait_for(lambda: shop.fetched().keys() >= set(PAGES) and shop.fetched()["/news"] > 1)
    worker.stop()

    def done():
        rows = project.export("--crawl", "interrupted").values()
        return sum(row["status"] == "FETCHED" for row in rows)

    shop.open.clear()
    worker = project.start("crawl", "interrupted", "-o", "items.jsonl")
    wait_for(lambda: shop.fetched()[STUCK] and done() == 1 + PRODUCTS.index(STUCK))
    worker.kill()
    shop.open.set()

    for name in CRAWLS:
        project.write(
            f"{name}.export.jsonl", project.command("export", "--full", "--crawl", name).out
        )
    shop.site.hits.clear()
    # A recrawl setting would make today's own spiders incremental.
    project.settings = settings
    project.configure()


def _golden_keys(project):
    script = "import json, sys, scrapy_stormlike.urls as u; print(*map(u.url_key, sys.argv[1:]))"
    keys = subprocess.check_output(
        [sys.executable, "-c", script, *URLS], cwd=project.folder, text=True
    )
    golden = {"url_key": list(zip(URLS, keys.split(), strict=True))}
    golden |= {name: row_keys(project, name) for name in FINGERPRINTERS}
    lines = (json.dumps([kind, *pair]) for kind, pairs in golden.items() for pair in pairs)
    return "".join(f"{line}\n" for line in lines)


def main():
    with tempfile.TemporaryDirectory() as temporary, closing(Web()) as web:
        top = Path(temporary).resolve()
        with running(check_out(top / "release")), closing(Project(top / "project")) as project:
            project.write("bot/__init__.py", "import socket\nsocket.gethostname = lambda: 'worker'")
            make_crawls(Shop(web, project, STATUS_URL, INDEX_URL))
            keys = _golden_keys(Project(top / "keys"))
        shutil.rmtree(DATA, ignore_errors=True)
        shutil.copytree(project.folder / "warc", DATA / "warc")
        (DATA / "keys.jsonl").write_text(keys)
        # The crawl's profile names its index and archive by their full paths.
        here = f"{project.folder}{os.sep}"
        for path in project.folder.glob("*.jsonl"):
            (DATA / path.name).write_text(path.read_text().replace(here, ""))
        with closing(sqlite3.connect(project.folder / "status.db")) as db, db:
            db.execute("UPDATE stormlike_values SET data = replace(data, ?, '')", [here])
        for name in ("status.db", "index.db"):
            with closing(sqlite3.connect(project.folder / name)) as db:
                db.execute("VACUUM INTO ?", [str(DATA / name)])
    for path in DATA.rglob("*.*"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for local in (temporary, sys.prefix, socket.gethostname(), "127.0.0"):
            found = re.search(rf"(?<!\w){re.escape(local)}\b", content.decode("latin-1"))
            assert not found, f"{path} holds {local}"


if __name__ == "__main__":
    main()
