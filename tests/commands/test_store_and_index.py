"""Commands touch their own folder only, and keep the store and the index in step."""

import json
import shutil

import pytest

from scrapy_stormlike.core.frontier.records import Worker, beat, leave, read_profile, write_profile
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.sinks.indexers import open_indexer
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.base import part_name
from scrapy_stormlike.utils.urls import url_key
from tests.support.project import Project
from tests.support.servers import params
from tests.support.sites import tree
from tests.support.web import Web

CRAWL = "bot/stormlike"
DATA = ".scrapy/stormlike"
RULES = [{"class": "scrapy_stormlike.urlfilters.RegexFilter", "params": {"file": "rules.txt"}}]


@pytest.fixture(scope="module")
def site():
    site = Web().site(tree(10))
    yield site
    site.stop()


@pytest.fixture(scope="module")
def crawled(site, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("crawled"))
    project.configure(STORMLIKE_URL_FILTERS=RULES)
    project.write("rules.txt", "+.")
    project.command("crawl", site.url("/0"))
    return project


def copy_of(project, folder):
    shutil.copytree(project.folder, folder)
    copy = Project(folder)
    copy.configure(**project.settings)
    return copy


@pytest.fixture
def copy(crawled, tmp_path):
    yield copy_of(crawled, tmp_path / "copy")
    assert (len(rows(crawled)), documents(crawled)) == (10, 10)


def store_of(project, crawl=CRAWL):
    return open_store(f"sqlite:///{project.folder}/{DATA}/status.db", crawl, {})


def rows(project, crawl=CRAWL):
    with store_of(project, crawl) as store:
        return list(store.scan())


def documents(project):
    with open_indexer(f"sqlite:///{project.folder}/{DATA}/index.db", {}) as index:
        return len(list(index.scan()))


def record(project, **settings):
    with store_of(project) as store:
        profile = read_profile(store)
        profile.settings = {k: v for k, v in (profile.settings | settings).items() if v}
        write_profile(store, profile)


@pytest.mark.parametrize("knows_its_place", [True, False])
def test_purge_in_a_copy(copy, knows_its_place):
    if not knows_its_place:
        record(copy, STORMLIKE_STATUS_URL=None)
    copy.write("rules.txt", "-/[2-9]$\n+.")
    assert "Removed 8 URLs and 8 indexed documents" in copy.command("purge", "--apply").out
    assert (len(rows(copy)), documents(copy)) == (2, 2)


def test_a_copy_does_not_change_an_index_outside_it(crawled, copy):
    copy.configure(STORMLIKE_INDEX_URL=f"sqlite:///{crawled.folder}/{DATA}/index.db")
    assert "is a copy" in copy.command("reset", "--yes", code=1).log
    assert len(rows(copy)) == 10


def test_purge_refuses_rules_that_leave_nothing(copy):
    copy.write("rules.txt", "-/cart")
    assert "no + rule" in copy.command("purge", "--apply", code=1).log
    copy.write("rules.txt", "+^https://another.example/")
    assert "every stored URL" in copy.command("purge", "--apply", code=1).log
    assert (len(rows(copy)), documents(copy)) == (10, 10)


def test_reset_removes_documents_and_parts_after_saying_so(copy, site):
    with store_of(copy) as store:
        # As after a kill between the index's write and the store's.
        (row,) = store.get([url_key(site.url("/9"))]).values()
        store.update([UrlRecord(row.key, row.host, row.url, version=row.version)])
    with store_of(copy, part_name(CRAWL, "items")) as part:
        part.put_values({"a": 1})
    assert "remove its 9 documents from" in copy.command("reset", stdin="n\n", code=1).log
    assert documents(copy) == 10
    assert "10 documents removed" in copy.command("reset", "--yes").out
    with store_of(copy) as store:
        assert (store.crawls(), documents(copy)) == ([], 0)


def test_reset_spares_what_another_crawl_has_in_the_index(copy):
    with store_of(copy) as store, store_of(copy, "other") as other:
        other.add(list(store.scan())[:3])
        write_profile(other, read_profile(store))
    copy.command("reset", "--yes", "--crawl", CRAWL)
    assert documents(copy) == 3
    copy.command("reset", "--yes", "--keep-documents")
    assert (rows(copy, "other"), documents(copy)) == ([], 3)


def test_a_running_crawl_is_left_alone(copy):
    dump = copy.command("export", "--full").out
    for name, commands in {
        CRAWL: [("purge", "--apply"), ("import", "-")],
        part_name(CRAWL, "run-1"): [("reset", "--yes")],
    }.items():
        with store_of(copy, name) as store:
            beat(store, worker := Worker.of_this_process(), 600_000)
            for command in commands:
                assert "The crawl is running" in copy.command(*command, stdin=dump, code=1).log
            leave(store, worker)


def test_an_import_elsewhere_fills_an_index_of_its_own(crawled, copy, tmp_path):
    with store_of(copy, part_name(CRAWL, "items")) as part:
        part.put_values({"a": 1})
        part.add([item := UrlRecord("0" * 32, "h", "u", Status.FETCHED)])
    dump = copy.command("export", "--full").out
    other = Project(tmp_path / "other")
    assert "10 due now" in other.command("import", "-", stdin=dump).out
    with store_of(other) as store:
        assert str(crawled.folder) not in json.dumps(read_profile(store).settings)
    with store_of(other, part_name(CRAWL, "items")) as part:
        assert (list(part.scan()), part.get_values(["a"])["a"].data) == ([item], 1)
    other.command("crawl")
    assert documents(other) == 10


def test_an_import_beside_its_index_keeps_the_schedule(copy):
    record(copy, STORMLIKE_INDEX_URL=f"sqlite:///{copy.folder}/{DATA}/index.db")
    dump = copy.command("export", "--full").out.replace('_export": 2', '_export": 1')
    copy.configure(STORMLIKE_STATUS_URL="sqlite:///moved.db")
    assert copy.command("import", "-", stdin=dump).out == f"{CRAWL}: 10 imported\n"
    assert "Page 3" in copy.command("search", "word3").out


def test_an_unrelated_import_needs_merge(copy):
    dump = copy.command("export", "--full").out
    with store_of(copy, "other") as store:
        store.add([UrlRecord("0" * 32, "h", "http://h/", Status.FETCHED)])
    command = ("import", "-", "--crawl", "other")
    assert "--merge" in copy.command(*command, stdin=dump, code=1).log
    assert len(rows(copy, "other")) == 1
    assert "10 due now" in copy.command(*command, "--merge", stdin=dump).out


def test_a_crawl_keeps_its_index_and_forgets_a_lifted_rule(project, site):
    regex = {"class": "org.apache.stormcrawler.filtering.regex.RegexURLFilter"}
    chain = [regex | {"params": {"regexFilterFile": "rules.txt"}}]
    project.write("f.json", json.dumps({"org.apache.stormcrawler.filtering.URLFilters": chain}))
    project.write("rules.txt", "+.")
    project.configure(STORMLIKE_URL_FILTERS="f.json")
    project.command("crawl", site.url("/9"), STORMLIKE_INDEX_URL="sqlite:///mine.db")
    project.command("crawl")
    assert not (project.folder / DATA / "index.db").exists()
    project.write("rules.txt", "-/3\n+.")
    project.write("bot/settings.py", "BOT_NAME = 'bot'")
    assert "The rules reject no stored URL" in project.command("purge").out


def test_a_small_site_that_answers_404_once_keeps_half(project, web):
    site = web.site(tree(5))
    project.command("crawl", site.url("/0"), STORMLIKE_FETCH_INTERVAL=0)
    site.pages = {}
    assert "The brake has stopped" in project.command("crawl").log
    assert documents(project) == 3


@pytest.mark.parametrize("name", params("postgresql", "mysql", "opensearch", "solr"))
def test_purge_and_reset_with_an_index_on_a_server(project, site, server, name):
    url = server(name).url()

    def indexed():
        with open_indexer(url, {}) as index:
            return len(list(index.scan()))

    project.configure(STORMLIKE_URL_FILTERS=RULES, STORMLIKE_INDEX_URL=url)
    project.write("rules.txt", "+.")
    project.command("crawl", site.url("/0"))
    assert indexed() == 10
    project.write("rules.txt", "-/[2-9]$\n+.")
    project.command("purge", "--apply")
    assert (len(rows(project)), indexed()) == (2, 2)
    project.command("reset", "--yes")
    assert (len(rows(project)), indexed()) == (0, 0)
