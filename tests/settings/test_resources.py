import sys
import zipfile

import pytest

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings import resources
from scrapy_stormlike.urlfilters import Rejection, load_chain

CHAIN = '[{"class": "org.apache.stormcrawler.filtering.regex.RegexURLFilter"}]'


@pytest.fixture
def egg(tmp_path, monkeypatch):
    path = tmp_path / "1.egg"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("eggbot/__init__.py", "")
        archive.writestr("eggbot/conf/urlfilters.json", CHAIN)
        archive.writestr("eggbot/conf/default-regex-filters.txt", "-/cart\r\n+.\r\n")
    monkeypatch.syspath_prepend(path)
    yield path
    sys.modules.pop("eggbot", None)


@pytest.mark.parametrize("folder", ["pkg:eggbot/conf", "{egg}/eggbot/conf", "conf", "eggbot/conf"])
def test_a_chain_and_the_file_beside_it_load_from_an_egg(egg, folder):
    settings = {
        "SPIDER_MODULES": ["eggbot.spiders"],
        "STORMLIKE_URL_FILTERS": f"{folder.format(egg=egg)}/urlfilters.json",
    }
    chain = load_chain(settings, ready_made=False)
    assert chain.apply("http://a.test/cart", None, {}) == Rejection("RegexURLFilter", "-/cart")


@pytest.mark.parametrize("name", ["pkg:eggbot/no", "pkg:no_such/a", "{egg}/eggbot/no", "{egg}x"])
def test_a_missing_file_is_named(egg, name):
    name = name.format(egg=egg)
    assert not resources.exists(name)
    with pytest.raises(ConfigError) as error:
        resources.read_text(name)
    assert name in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, newline):
    assert resources.decode(f"café{newline}b{newline}".encode(encoding), "f") == "café\nb\n"


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "shift-jis"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 4, 100])
def test_another_encoding_is_refused_with_its_line(encoding, newline, size):
    data = f"a{newline}b{newline}§ c{newline}".encode(encoding)
    chunks = [data[i : i + size] for i in range(0, len(data), size)]
    with pytest.raises(ConfigError, match="f, line 3, is not UTF-8"):
        list(resources.decode_chunks(chunks, "f"))


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_text("12345")
    assert resources.read_text(str(tmp_path / "big"), limit=5) == "12345"
    with pytest.raises(ConfigError, match="limit of 4 bytes"):
        resources.read_text(str(tmp_path / "big"), limit=4)


def test_a_relative_name_is_found_from_anywhere_in_the_project(tmp_path, monkeypatch):
    for name in ("scrapy.cfg", "rules.txt"):
        (tmp_path / name).touch()
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    assert resources.locate("rules.txt", {}) == str(tmp_path / "rules.txt")
    with pytest.raises(ConfigError, match=r"Tried: .*deep"):
        resources.locate("other.txt", {})
