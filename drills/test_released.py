"""The last release stores its crawls on each server, and today's code takes them over."""

import pytest

from tests.released import make, test_crawls
from tests.released.shop import ROOT, Shop
from tests.support.project import wait_for
from tests.support.servers import SERVERS, open_server


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return make.check_out(tmp_path_factory.mktemp("release"))


@pytest.fixture(params=["sqlite", *SERVERS])
def shop(request, web, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    if request.param == "sqlite":
        yield Shop(web, project, make.STATUS_URL, make.INDEX_URL)
        return
    with open_server(request.param) as server:
        url = server.url()
        yield Shop(web, project, url, make.INDEX_URL if request.param == "redis" else url)


def test_upgrade(shop, release):
    project = shop.project
    with make.running(release):
        make.make_crawls(shop)
        old = project.start("crawl", "continuous", STORMLIKE_CRAWL="another")
    wait_for(shop.fetched)
    assert "earlier release is using it" in project.run("crawl", "site", code=1).log
    looking, *others = [
        test for name, test in vars(test_crawls).items() if name.startswith("test_")
    ]
    looking(shop)
    assert old.running
    old.stop()

    for test in others:
        shop.site.hits.clear()
        test(shop)

    with make.running(release):
        for command in ["crawl", "site"], ["stormlike", "inject", "--crawl", "site", ROOT]:
            log = project.run(*command, code=1).log
            assert "reads up to 1. Upgrade scrapy-stormlike." in log
