import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import attrs
import pytest
import scrapy

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.changes import CHANGES_FEED
from scrapy_stormlike.sinks.changes import feed
from scrapy_stormlike.sinks.changes.items import differences, key_of, plain


class Product(scrapy.Item):
    sku = scrapy.Field()
    unset = scrapy.Field()


@dataclass
class Data:
    sku: object


@attrs.define
class Attrs:
    sku: object


class Money:
    def __init__(self, cents):
        self.cents = cents


@pytest.mark.parametrize("kind", [dict, Product, Data, Attrs])
def test_every_item_type_gives_the_same(kind):
    assert plain(kind(sku=[kind(sku=1)])) == {"sku": [{"sku": 1}]}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"b", "a", 1}, ["a", "b", 1]),
        ((1, (2,)), [1, [2]]),
        (Decimal("1.10"), "1.10"),
        (date(2031, 3, 4), "2031-03-04"),
        (b"caf\xc3\xa9\xff", "café\\xff"),
        (float("nan"), "nan"),
        (Enum("Size", {"S": "small"}).S, "small"),
        ({1: 2, (3, 4): 5, None: 6}, {"1": 2, "[3,4]": 5, "null": 6}),
        (Money(5), {"cents": 5}),
        (object(), "<object object>"),
    ],
)
def test_values_that_json_lacks_are_the_same_in_each_process(value, expected):
    assert json.loads(json.dumps(plain(value), allow_nan=False)) == expected


def test_keys():
    item = {"zero": 0, "none": None, "blank": "", "sku": "a"}
    assert key_of(item, ["zero"]) == 0
    assert key_of(item, ["sku", "none"]) == ["a", None]
    for fields in (["none"], ["blank"], ["absent"], ["sku", "absent"], ["none", "blank"]):
        assert key_of(item, fields) is None


def test_differences():
    old = {"same": {"a": 1, "b": 2}, "went": 1, "flag": 1, "empty": None}
    new = {"same": {"b": 2, "a": 1}, "came": 2, "flag": True}
    assert differences(old, new) == {"went": [1, None], "came": [None, 2], "flag": [1, True]}


def test_the_feed_is_named_as_scrapys_are():
    spider = SimpleNamespace(name="shop", part=7)
    path = feed.feed_path("/100%/%(name)s-%(part)02d-%(time)s.jsonl", spider, 86_400_999)
    assert str(path) == "/100%/shop-07-1970-01-02T00-00-00+00-00.jsonl"
    with pytest.raises(ConfigError, match=r"%\(nmae\)s"):
        feed.feed_path("%(nmae)s", spider, 0)
    assert CHANGES_FEED({"STORMLIKE_CHANGES_FEED": "file:///a%20b/%(name)s"}) == "/a b/%(name)s"
    with pytest.raises(ConfigError, match="local file"):
        CHANGES_FEED({"STORMLIKE_CHANGES_FEED": "s3://bucket/changes.jsonl"})


def test_an_append_that_was_cut_at_any_byte_is_finished(tmp_path):
    path, lines = tmp_path / "feed", ['"é\ud800"', '"b"', '"c"']
    feed.append(path, ['"b"'])
    offset = feed.size(path)
    feed.append(path, lines)
    whole = path.read_bytes()
    assert [json.loads(line) for line in whole.splitlines()] == ["b", "é\ud800", "b", "c"]
    for cut in range(offset, len(whole) + 1):
        path.write_bytes(whole[:cut])
        feed.append(path, feed.unwritten(path, offset, lines))
        assert path.read_bytes() == whole
