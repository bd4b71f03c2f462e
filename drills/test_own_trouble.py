"""What this machine lacks is never held against a page, and never goes unsaid."""

import shutil
import time

import pytest

from drills.stores import KINDS, every_store, use_store, write_spider
from tests.support.project import wait_for
from tests.support.sites import tree
from tests.support.trouble import TROUBLES, add_trouble, limit_files


def everything(sites):
    return {site.url(path) for site in sites for path in site.pages}


@pytest.mark.parametrize(
    ("kind", "store"),
    [*((kind, "sqlite") for kind in KINDS), ("storm", "postgresql"), ("storm", "redis")],
)
def test_64_files_are_enough(project, web, server, kind, store):
    sites = [web.site(tree(4)) for _ in range(100)]
    use_store(project, server, store)
    write_spider(project, kind, [site.url("/0") for site in sites])
    if kind == "storm":
        project.configure(STORMLIKE_INDEX_URL="sqlite:///index.db", STORMLIKE_WARC_DIR="warc")
    limit_files(project, 64)
    project.crawl("site", CONCURRENT_REQUESTS=100, DOWNLOAD_DELAY=0.2)
    assert {item["url"] for item in project.items()} == everything(sites)
    assert min(gap for site in sites for gap in site.gaps()) >= 0.2


def check_outage(project, web, kind, trouble):
    site = web.site(tree(30), host="127.0.0.1")
    write_spider(project, kind, [site.url("/0").replace(site.host, "localhost")])
    switch = add_trouble(project, trouble)
    process = project.start(
        "crawl", "site", "-o", "items.jsonl", DOWNLOAD_DELAY=0.1, RETRY_TIMES=0,
        DNSCACHE_ENABLED=False, DEFAULT_REQUEST_HEADERS={"Connection": "close"},
    )  # fmt: skip
    wait_for(lambda: len(site.hits) > 5)
    switch.touch()
    wait_for(lambda: f"This machine has {trouble}" in process.log, 20)
    time.sleep(1)
    switch.unlink()
    process.wait()
    assert len({item["url"] for item in project.items()}) == 30
    assert min(site.gaps()) >= 0.1


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("kind", ["storm", "own"])
def test_an_outage_is_waited_out(project, web, kind, trouble):
    check_outage(project, web, kind, trouble)


def test_a_name_that_never_resolved_is_not_waited_for(project, web):
    site = web.site(tree(3), host="127.0.0.1")
    write_spider(project, "own", [site.url("/0"), site.url().replace(site.host, "localhost")])
    add_trouble(project, "no DNS").touch()
    assert "Unknown host" in project.crawl("site").log
    assert len(project.items()) == 3


@every_store
def test_an_outage_is_waited_out_under_leases(project, web, server, store):
    use_store(project, server, store)
    check_outage(project, web, "own-leased", "no route")


@every_store
def test_an_outage_that_lasts_stops_the_crawl(project, web, server, store):
    site = web.site(tree(10))
    use_store(project, server, store)
    write_spider(project, "storm", [site.url("/0")])
    switch = add_trouble(project, "no local port")
    switch.touch()
    log = project.run("crawl", "site", code=1, STORMLIKE_MAX_WAIT=1).log
    assert "this machine has no local port" in log
    switch.unlink()
    project.crawl("site")
    assert {item["url"] for item in project.items()} == everything([site])


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("storm", "STORMLIKE_STATUS_URL"),
        ("own", "STORMLIKE_STATUS_URL"),
        ("storm", "STORMLIKE_INDEX_URL"),
        ("storm", "STORMLIKE_WARC_DIR"),
    ],
)
def test_a_deleted_folder_stops_the_crawl(project, web, kind, setting):
    site = web.site(tree(60))
    write_spider(project, kind, [site.url("/0")])
    project.configure(**{setting: "sqlite:///gone/file.db" if "URL" in setting else "gone"})
    process = project.start("crawl", "site", DOWNLOAD_DELAY=0.05)
    wait_for(lambda: len(site.hits) > 15)
    shutil.rmtree(project.folder / "gone")
    log = process.wait(1).log
    assert [line for line in log.splitlines() if "ERROR" in line and "gone" in line], log
    assert "Traceback" not in log, log
    project.crawl("site")
    if setting == "STORMLIKE_INDEX_URL":
        assert set(project.export("--documents")) == everything([site])
    elif setting == "STORMLIKE_STATUS_URL":
        assert {item["url"] for item in project.items()} == everything([site])


def test_a_callback_without_files_stops_the_crawl_and_its_page_is_done_again(project, web):
    site = web.site(tree(1))
    project.spiders(f"""
        import errno, os

        class Own(scrapy.Spider):
            name = "site"
            start_urls = [{site.url("/0")!r}]

            def parse(self, response):
                if not os.path.exists("mended"):
                    raise OSError(errno.EMFILE, "Too many open files")
                yield {{"url": response.url}}
    """)
    project.configure(STORMLIKE_MODE="incremental")
    assert "ulimit -n" in project.run("crawl", "site", code=1).log
    project.write("mended", "")
    project.crawl("site")
    assert len(project.items()) == 1
