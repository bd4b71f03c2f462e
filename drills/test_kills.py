"""100 SIGKILLs at random moments, across a feed, an index and WARC files."""

import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

from warcio.archiveiterator import ArchiveIterator

from tests.support.project import wait_for
from tests.support.sites import tree

KILLS = 100


def test_kills_lose_and_corrupt_nothing(project, web):
    sites = [web.site(tree(2500)) for _ in range(4)]
    project.spiders(
        f"class Site(StormSpider):\n  name = 'site'\n  start_urls = {[s.url('/0') for s in sites]}"
    )
    project.configure(
        STORMLIKE_INDEX_URL="sqlite:///index.db",
        STORMLIKE_WARC_DIR="warc",
        STORMLIKE_WARC_MAX_SIZE=100_000,
    )

    def hits():
        return sum(len(site.hits) for site in sites)

    chance = random.Random(1)
    for _ in range(KILLS):
        goal = hits() + chance.randint(1, 150)
        process = project.start("crawl", "site", "-o", "items.jsonl")
        if chance.random() < 0.2:
            time.sleep(chance.uniform(0, 1.5))  # Within start-up, and its repairs.
        else:
            wait_for(lambda: hits() >= goal)  # noqa: B023
        assert process.running, process.log
        process.kill()
    project.crawl("site")

    everything = {site.url(path) for site in sites for path in site.pages}
    assert {item["url"] for item in project.items()} == everything
    assert set(project.export("--documents")) == everything
    assert {
        url for url, row in project.export().items() if row["status"] == "FETCHED"
    } == everything
    for name in ("index.db", ".scrapy/stormlike/status.db"):
        with closing(sqlite3.connect(project.folder / name)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    files = sorted((project.folder / "warc").glob("*.warc.gz"))
    assert not list((project.folder / "warc").glob("*.open"))
    subprocess.run([sys.executable, "-m", "warcio.cli", "check", *files], check=True)
    archived = set()
    for file in files:
        with file.open("rb") as stream:
            archived |= {
                record.rec_headers["WARC-Target-URI"]
                for record in ArchiveIterator(stream)
                if record.rec_type == "response"
            }
    assert everything <= archived
    repeats = sum(len(site.paths()) for site in sites) - len(everything)
    print(
        f"{len(everything):,} pages, {len(files)} WARC files, {repeats / KILLS:.0f} repeats a kill"
    )
