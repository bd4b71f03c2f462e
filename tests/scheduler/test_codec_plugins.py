"""Requests that hold the objects of scrapy-playwright, scrapy-poet and Pydantic."""

import json
import os
import subprocess
from typing import Annotated

import pydantic
import pytest
import scrapy
from scrapy_playwright.page import PageMethod
from scrapy_poet import callback_for
from web_poet import BrowserHtml, HttpResponse, PageParams, WebPage

from scrapy_stormlike.scheduler.codec import RequestCodec
from scrapy_stormlike.scheduler.tagged import Unreadable, Unstorable

URL = "https://example.org/"
SCROLL = "window.scrollBy(0, document.body.scrollHeight)"
COMPUTED = SCROLL.upper()


class Offer(pydantic.BaseModel, extra="allow"):
    name: str = pydantic.Field(alias="title")
    price: float | None = None
    link: pydantic.HttpUrl | None = None
    parts: list["Offer"] = []
    _token: str = "none"


class Names(pydantic.RootModel[list[str]]):
    pass


@pydantic.dataclasses.dataclass
class Checked:
    number: int


class BookPage(WebPage):
    def to_item(self):
        return {}


async def prepare(page, request=None):
    pass


class Own(scrapy.Spider):
    name = "own"
    book = callback_for(BookPage)

    async def on_dialog(self, dialog):
        pass


SPIDER = Own()


def stored(**arguments):
    """The request as another process reads it."""
    text = RequestCodec(Own()).encode(scrapy.Request(URL, **arguments))
    return RequestCodec(SPIDER).decode(URL, text)


def test_a_model_keeps_private_extra_and_unset_fields():
    offer = Offer(title="a", link=URL, colour="red", parts=[Offer(title="b", price=None)])
    offer._token = "t"
    back = stored(meta={"offer": offer}).meta["offer"]
    assert back == offer
    assert (back._token, back.colour, type(back.link)) == ("t", "red", pydantic.HttpUrl)
    assert back.model_dump(exclude_unset=True) == offer.model_dump(exclude_unset=True)
    assert "price" not in back.model_fields_set and "price" in back.parts[0].model_fields_set


@pytest.mark.parametrize("value", [Names(["a"]), Checked(1), Offer.model_construct(price=1.0)])
def test_other_models_come_back(value):
    assert stored(meta={"value": value}).meta["value"] == value


def test_a_model_gets_the_default_of_a_field_that_was_added_since():
    text = RequestCodec(SPIDER).encode(scrapy.Request(URL, meta={"offer": Offer(title="a")}))
    assert '"price":null,' in text
    back = RequestCodec(SPIDER).decode(URL, text.replace('"price":null,', ""))
    assert back.meta["offer"] == Offer(title="a")


def test_a_model_of_version_0_1_is_read():
    data = {"meta": {"offer": {"$object": [f"{__name__}:Offer", {"name": "a", "size": 2}]}}}
    offer = RequestCodec(SPIDER).decode(URL, json.dumps(data)).meta["offer"]
    assert (offer.name, offer.size, offer._token) == ("a", 2, "none")


def test_a_request_of_scrapy_poet_comes_back():
    meta = {
        "inject": [BookPage, Offer, HttpResponse, Annotated[BrowserHtml, "mobile", (1, 2)]],
        "page_params": PageParams(page=2),
    }
    codec = RequestCodec(SPIDER)
    back = codec.decode(URL, codec.encode(scrapy.Request(URL, SPIDER.book, meta=meta)))
    assert back.callback == SPIDER.book
    assert back.meta == meta and type(back.meta["page_params"]) is PageParams


def test_a_request_of_scrapy_playwright_comes_back():
    methods = {
        "wait": PageMethod("wait_for_selector", "div.more", timeout=5),
        "scroll": PageMethod("evaluate", SCROLL),
        "named": PageMethod("eval_on_selector", "p", expression=SCROLL),
        "shot": PageMethod("screenshot", full_page=True),
        "own": PageMethod(prepare, 1),
    }
    meta = {
        "playwright": True,
        "playwright_page_init_callback": prepare,
        "playwright_page_event_handlers": {"dialog": SPIDER.on_dialog, "popup": "on_dialog"},
        "playwright_context_kwargs": {"viewport": {"width": 1, "height": 2}},
    }
    request = scrapy.Request(
        URL, meta=meta | {"playwright_page_methods": methods}, cb_kwargs={"shot": methods["shot"]}
    )
    back = RequestCodec(SPIDER).decode(URL, RequestCodec(SPIDER).encode(request))
    methods_back = back.meta.pop("playwright_page_methods")
    assert back.meta == meta
    assert list(map(vars, methods_back.values())) == list(map(vars, methods.values()))
    assert back.cb_kwargs["shot"] is methods_back["shot"]


def test_an_init_callback_may_be_given_by_path():
    meta = {"playwright_page_init_callback": f"{__name__}.prepare"}
    assert stored(meta=meta).meta == meta


@pytest.mark.parametrize(
    "meta",
    [
        {"a": PageMethod("evaluate", COMPUTED)},
        {"a": PageMethod("screenshot", path="shot.png")},
        {"a": PageMethod("set_input_files", "input", "photo.png")},
        {"a": PageMethod(lambda page: None)},
        {"a": PageMethod(os.system)},
        {"a": subprocess.Popen},
        {"a": subprocess.run},
        {"playwright_page_init_callback": f"{os.__name__}.system"},
        {"playwright_context_kwargs": {"user_data_dir": "profile", "args": ["--mute-audio"]}},
    ],
)
def test_what_would_be_code_is_not_stored(meta):
    with pytest.raises(Unstorable):
        stored(meta=meta)


def page_method(name, *args, **kwargs):
    return {"a": {"$page_method": [name, args, kwargs, None]}}


@pytest.mark.parametrize(
    "meta",
    [
        page_method("evaluate", COMPUTED),
        page_method("evaluate", expression=COMPUTED),
        page_method("eval_on_selector", SCROLL, COMPUTED),
        page_method("add_script_tag", content=SCROLL),
        page_method("pdf", path="settings.py"),
        page_method("__class__"),
        page_method({"$class": [f"{__name__}:BookPage"]}),
        {"a": {"$class": ["subprocess:Popen"]}},
        {"a": {"$annotated": ["print()", 1]}},
        {"a": {"$method": ["close"]}},
        {"a": {"$hook": ["asyncio.create_subprocess_shell"]}},
        {"a": {"$hook": [f"{__name__}.stored"]}},
        {"a": {"$model": ["subprocess:Popen", {}]}},
        {"playwright_page_init_callback": f"{os.__name__}.system"},
        {"playwright_page_event_handlers": {"load": "__init__"}},
        {"playwright_context_kwargs": {"user_data_dir": "profile", "executable_path": "other"}},
    ],
)
def test_stored_data_is_never_code(meta):
    with pytest.raises(Unreadable):
        RequestCodec(SPIDER).decode(URL, json.dumps({"meta": meta}))
