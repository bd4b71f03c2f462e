from datetime import date
from functools import partial
from types import SimpleNamespace

import pytest
from scrapy import Request, Spider

from scrapy_stormlike.scheduler.families import Child, mutable_objects, sort_out

WAYS = {
    "meta": lambda value: {"meta": {"item": value}},
    "cb_kwargs": lambda value: {"cb_kwargs": {"item": value}},
    "nested": lambda value: {"meta": {"items": [({"item": value},)]}},
    "attribute": lambda value: {"meta": {"loader": SimpleNamespace(item=value)}},
    "closure": lambda value: {"callback": lambda response: value},
    "default": lambda value: {"callback": lambda response, item=value: item},
    "partial": lambda value: {"errback": partial(lambda failure, item: item, item=value)},
}


def sharing(*arguments, **attributes):
    requests = [Request("http://a/", **given) for given in arguments]
    children = [Child(None, mutable_objects(request), False, False) for request in requests]
    return [shares for _, shares in sort_out(children, Spider("shop", **attributes))]


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_requests_share_an_object_however_they_carry_it(way):
    item = {}
    assert sharing(way(item), way({}), {"meta": {"other": item}}) == [True, False, True]


@pytest.mark.parametrize("value", ["text", 5, (1, "a"), frozenset("a"), date(2030, 1, 1), dict])
def test_what_cannot_change_is_not_shared(value):
    assert sharing(*[{"meta": {"value": value}}] * 2) == [False, False]


def test_a_constant_option_is_not_shared():
    assert sharing(*[{"meta": {"handle_httpstatus_list": [404]}}] * 2) == [False, False]


def test_a_lone_request_may_share_with_the_spider():
    totals = {}
    assert sharing({"meta": {"totals": totals}}, totals=totals) == [True]


def test_an_object_that_holds_itself_is_walked_once():
    item = []
    item.append(item)
    assert sharing({"meta": {"item": item}}) == [False]
