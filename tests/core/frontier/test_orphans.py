import pytest

from scrapy_stormlike.core.frontier.orphans import remove_orphans, stamp
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.utils.urls import digest


def page(name, parent=None, run=1, **private):
    private["yielded"] = stamp(parent, run)
    return UrlRecord(digest(name), "a", f"http://a/{name}", private=private)


@pytest.fixture
def left(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/status.db", "shop", {}) as store:

        def left(rows, run):
            store.add(rows)
            removed = remove_orphans(store, run)
            names = {row.url.rpartition("/")[2] for row in store.scan()}
            assert removed == len(rows) - len(names)
            return names

        yield left


@pytest.mark.parametrize(("parses", "kept"), [(1, True), (3, True), (4, False)])
def test_a_request_goes_once_its_page_was_parsed_three_times_without_it(left, parses, kept):
    home = page("home", run=9)
    child = page("child", home)
    home.private["parses"] = parses
    assert ("child" in left([home, child], 9)) == kept


@pytest.mark.parametrize(("run", "names"), [(3, {"home", "child", "grandchild"}), (4, set())])
def test_a_dropped_start_request_takes_its_descendants_along(left, run, names):
    home = page("home", seed=True)
    child = page("child", home, run)
    assert left([home, child, page("grandchild", child, run)], run) == names


def test_a_request_that_is_sent_once_goes_after_one_run(left):
    assert left([page("old", once=True), page("new", run=2, once=True)], 2) == {"new"}


def test_an_injected_url_stays(left):
    linked = page("linked", page("gone"), seed=True)
    assert left([linked, UrlRecord(digest("only"), "a", "http://a/only")], 9) == {"linked", "only"}
