import enum
import functools
import json
import sys
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import attrs
import pytest
import scrapy
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import JsonRequest

from scrapy_stormlike.scheduler.codec import RequestCodec
from scrapy_stormlike.scheduler.tagged import Codec, Unreadable, Unstorable

URL = "https://example.org/"


class Product(scrapy.Item):
    name = scrapy.Field()


@dataclass(frozen=True, slots=True)
class Frozen:
    name: object


@attrs.define
class Attrs:
    name: object


class Pair(NamedTuple):
    left: object
    right: object


class Colour(enum.StrEnum):
    RED = "red"


class Own(scrapy.Spider):
    name = "own"

    def page(self, response):
        pass

    @staticmethod
    def static(response):
        pass


class Eager(scrapy.Request):
    attributes = (*scrapy.Request.attributes, "render")

    def __init__(self, url, *, render=True, priority=9, **arguments):
        super().__init__(url, priority=priority, **arguments)
        self.render = render


SPIDER = Own()
CODEC = RequestCodec(SPIDER)

text = st.text(st.characters(codec=None), max_size=8) | st.sampled_from(
    ["$bytes", "$dict", "\ud800"]
)
hashable = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), text, st.binary(),
    st.dates(), st.times(), st.datetimes(), st.timedeltas(), st.decimals(allow_nan=False),
    st.uuids(), st.just(Colour.RED),
)  # fmt: skip
values = st.recursive(
    hashable | st.sets(hashable, max_size=1) | st.frozensets(hashable, max_size=1),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(hashable, inner, max_size=3),
        st.builds(lambda name: Product(name=name), inner),
        st.builds(Frozen, inner),
        st.builds(Attrs, inner),
        st.builds(Pair, inner, inner),
    ),
    max_leaves=8,
)


@given(values)
def test_values_come_back_with_their_types(value):
    back = Codec().decode(json.loads(json.dumps(Codec().encode(value))))
    assert back == value and type(back) is type(value)


def test_a_time_zone_comes_back():
    moment = datetime(2031, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    assert repr(Codec().decode(Codec().encode(moment))) == repr(moment)


@pytest.mark.parametrize(
    "request_",
    [
        scrapy.Request(URL),
        scrapy.Request(
            URL + "?é", SPIDER.page, "PUT", {"X": [b"\xff", "b"], "Referer": None}, "é", {"c": "1"},
            {"m": (1,)}, "latin-1", -3, True, SPIDER.page, ["flag"], {"k": b"v"},
        ),
        JsonRequest(URL, data={"b": 1, "a": 2}, dumps_kwargs={"indent": 1}),
        JsonRequest(URL, method="GET", body=b"{}"),
        scrapy.FormRequest(URL, formdata={"a": "1"}),
        scrapy.Request(URL, method=""),
        Eager(URL, render=False, priority=0),
    ],
)  # fmt: skip
def test_requests_come_back(request_):
    back = CODEC.decode(request_.url, CODEC.encode(request_))
    assert type(back) is type(request_)
    assert back.to_dict(spider=SPIDER) == request_.to_dict(spider=SPIDER)


def sharing(value, seen):
    """The shape of `value`, with each mutable object numbered by when it is first met."""
    if isinstance(value, tuple):
        return [sharing(part, seen) for part in value]
    if not isinstance(value, list | dict | set | Product | Attrs):
        return None
    number = seen.setdefault(id(value), len(seen))
    if isinstance(value, Attrs):
        return number, sharing(value.name, seen)
    parts = value.values() if isinstance(value, dict | Product) else value
    return number, [sharing(part, seen) for part in parts]


@given(st.randoms())
def test_what_one_request_shares_stays_shared(random):
    pool = [[], {}, set(), [], 1]
    for _ in range(6):
        a, b = random.choices(pool, k=2)
        pool.append(
            random.choice([[a, b], (a, b), {"a": a}, {1: a, 2: b}, Product(name=a), Attrs(a)])
        )
    a, b, c = random.choices(pool, k=3)
    request = scrapy.Request(URL, meta={"a": a, "b": b}, cb_kwargs={"c": c})
    back = CODEC.decode(URL, CODEC.encode(request))
    before, after = (request.meta, request.cb_kwargs), (back.meta, back.cb_kwargs)
    assert after == before and sharing(after, {}) == sharing(before, {})


def test_a_request_that_refers_to_its_own_meta_is_refused():
    request = scrapy.Request(URL, meta={"a": 1})
    request.cb_kwargs["meta"] = request.meta
    with pytest.raises(Unstorable):
        CODEC.encode(request)


def test_a_request_of_version_0_1_is_read():
    text = (
        '{"headers":{"$odd":["a"]},"body":{"$bytes":"YQ=="},"callback":"page","meta":{"a":{"$dict":'
        '[[1,{"$set":[2]}]]}},"cb_kwargs":{"i":{"$object":["MODULE:Product",{"name":"n"}]}}}'
    )
    back = CODEC.decode(URL, text.replace("MODULE", __name__))
    assert (back.headers["$odd"], back.body, back.callback) == (b"a", b"a", SPIDER.page)
    assert (back.meta, back.cb_kwargs) == ({"a": {1: {2}}}, {"i": Product(name="n")})


def annotated():
    product = Product()
    product._note = 1
    return product


def looped():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    "arguments",
    [
        {"callback": lambda response: None},
        {"callback": functools.partial(SPIDER.page)},
        {"callback": SPIDER.static},
        {"errback": Own().page},
        {"meta": {"a": object()}},
        {"meta": {"a": looped()}},
        {"meta": {"a": annotated()}},
        {"meta": {"a": dataclass(type("Local", (), {}))()}},
        {"body": b"x" * 5 * 2**20},
    ],
)
def test_what_would_not_come_back_is_refused(arguments):
    with pytest.raises(Unstorable):
        CODEC.encode(scrapy.Request(URL, **arguments))


@pytest.mark.parametrize(
    "data",
    [
        {"class": "subprocess:Popen"},
        {"class": "this:s"},
        {"class": "scrapy.__main__:x"},
        {"callback": "__init__"},
        {"callback": "close"},
        {"callback": "name"},
        {"meta": {"$object": ["pathlib:Path", {}]}},
        {"meta": {"$object": [f"{__name__}:Frozen", {"__class__": 1}]}},
        {"meta": {"$pickle": "x"}},
        {"meta": {"a": {"$same": 0}}},
        {"meta": {"a": {"$zoned": ["2031-01-01", "x" * 300, 0]}}},
        [],
    ],
)
def test_stored_data_is_never_code(data):
    with pytest.raises(Unreadable):
        CODEC.decode(URL, json.dumps(data))
    assert "this" not in sys.modules
