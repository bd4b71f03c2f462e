"""Secret arguments tell crawls apart without showing in their names."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from scrapy_stormlike.core.identity import crawl_name
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.utils.urls import digest


@pytest.fixture
def settings(tmp_path):
    return {"BOT_NAME": "bot", "STORMLIKE_STATUS_URL": f"sqlite:///{tmp_path}/status.db"}


def store(settings, crawl):
    return open_store(settings["STORMLIKE_STATUS_URL"], crawl, settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("pw", "{}"), ("session", "{}"), ("password", "{}"), ("apiKey", "{}"),
        ("url", "https://example.org/?client_secret={}"), ("db", "mysql://me:{}@db/"),
        ("login", '{{"pw": "{}"}}'),
    ],
)  # fmt: skip
def test_accounts_have_crawls_of_their_own(settings, name, value):
    def named(secret):
        return crawl_name(settings, "own", {name: value.format(secret), "user": "ann"})

    first = f"bot/own,{name}=#hidden,user=ann"
    assert [named(s) for s in ("one", "two", "one")] == [first, f"{first}#2", first]
    with store(settings, first) as crawl:
        crawl.reset()
    assert named("two") == f"{first}#2"


def test_workers_that_start_together_agree(settings):
    store(settings, "").close()
    with ThreadPoolExecutor(6) as pool:
        names = list(pool.map(lambda pw: crawl_name(settings, "own", {"pw": pw}), "ababab"))
    assert len(set(names)) == 2 and names == names[:2] * 3


def test_other_arguments_keep_their_names(settings):
    name = crawl_name(settings, "own", {"keyword": "shoes", "country": "de"})
    assert name == f"bot/own,country=de,keyword=#{digest('shoes')[:10]}"


def test_a_crawl_whose_name_told_its_secrets_is_moved_whole(settings):
    former = f"bot/own,password=#{digest('hunter2')[:10]},pw=letmein"
    row = UrlRecord(
        digest("a"), "h", "http://h/", Status.FETCHED, 5, "", {"a": ["b"]}, "{}", {"c": 1}
    )
    with store(settings, former) as old:
        old.add([row])
        old.put_values({"cookies/x": [1]})
    name = crawl_name(settings, "own", {"password": "hunter2", "pw": "letmein"})
    with store(settings, name) as new:
        assert new.crawls() == ["bot/own,password=#hidden,pw=#hidden"]
        assert list(new.scan()) == [row]
        assert new.get_values(["cookies/x"])["cookies/x"].data == [1]
