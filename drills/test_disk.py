"""A full disk and a read-only folder give a clear error, and the crawl resumes whole."""

import subprocess

import pytest

from tests.support.project import wait_for
from tests.support.sites import tree

PLACES = {
    "status": {"STORMLIKE_STATUS_URL": "sqlite:///disk/status.db"},
    "index": {"STORMLIKE_INDEX_URL": "sqlite:///disk/index.db"},
    "warc": {"STORMLIKE_WARC_DIR": "disk/warc"},
    "feed": {"FEEDS": {"disk/items.jsonl": {"format": "jsonlines"}}},
}


@pytest.fixture
def disk(project):
    folder = project.folder / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "drill", folder]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    project.close()
    subprocess.run(["umount", folder], check=True)


@pytest.mark.parametrize("trouble", ["full", "read-only"])
@pytest.mark.parametrize("place", PLACES)
def test_the_crawl_stops_clearly_and_resumes(project, web, disk, place, trouble):
    site = web.site(tree(1500))
    project.spiders(
        f"class Site(StormSpider):\n  name = 'site'\n  start_urls = [{site.url('/0')!r}]"
    )
    project.configure(
        STORMLIKE_INDEX_URL="sqlite:///index.db", FEEDS={"items.jsonl": {"format": "jsonlines"}}
    )
    project.configure(**PLACES[place])
    if trouble == "full":
        process = project.start("crawl", "site")
        wait_for(lambda: len(site.hits) > 30)
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=1M"], capture_output=True)
        log = process.wait(None).log
        (disk / "filler").unlink()
    else:
        project.run("crawl", "site", CLOSESPIDER_PAGECOUNT=30)
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        log = project.run("crawl", "site", code=None).log
        subprocess.run(["mount", "-o", "remount,rw", disk], check=True)
    errors = [
        line
        for line in log.splitlines()
        if "disk/" in line and ("ERROR" in line or "Error" in line)
    ]
    assert errors and "'finish_reason': 'finished'" not in log, log
    print(errors[0])

    project.run("crawl", "site")
    everything = set(map(site.url, site.pages))
    feed = "disk/items.jsonl" if place == "feed" else "items.jsonl"
    assert {item["url"] for item in project.items(feed)} == everything
    assert set(project.export("--documents")) == everything
    if place == "warc":
        index = "".join(path.read_text() for path in disk.glob("warc/*.cdxj"))
        assert all(f'"{url}"' in index for url in everything)
