import pytest
import scrapy
from scrapy.exceptions import NotConfigured
from scrapy.settings import Settings

from scrapy_stormlike.addon.parsing import install
from scrapy_stormlike.document import Document
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.pipelines.language import LanguagePipeline
from tests.parsing.test_language import ENGLISH, GERMAN

OWN = {"STORMLIKE_LANGUAGE_TEXT_FIELDS": "title,body"}


def test_documents():
    process = LanguagePipeline({}).process_item
    document = process(Document("u", text=GERMAN))
    assert (document.lang, document.metadata) == ("de", {"lang": ["de"]})
    assert process(Document("u", text=GERMAN, lang="fr")).lang == "fr"
    assert process(Document("u", text=GERMAN, metadata={"lang": ["it"]})).lang == "it"
    assert process(Document("u", text="1 2 3")).lang is None
    assert process({"text": GERMAN}) == {"text": GERMAN}


def test_own_items():
    process = LanguagePipeline(OWN).process_item
    assert process({"title": None, "body": [GERMAN, 3]})["lang"] == "de"
    assert process({"body": GERMAN, "lang": "fr"})["lang"] == "fr"
    assert process({"price": 3}) == {"price": 3}
    several = {"STORMLIKE_LANGUAGE_THRESHOLD": 0.1, "STORMLIKE_LANGUAGE_FIELD": "all"}
    assert LanguagePipeline(OWN | several).process_item({"body": ENGLISH})["all"] == ["en"]


def test_an_item_without_the_field_gets_a_clear_error():
    class Post(scrapy.Item):
        body = scrapy.Field()

    with pytest.raises(ConfigError, match=r"Post has no field 'lang'.*STORMLIKE_LANGUAGE_FIELD"):
        LanguagePipeline(OWN).process_item(Post(body=GERMAN))


def test_it_can_be_turned_off():
    with pytest.raises(NotConfigured):
        LanguagePipeline({"STORMLIKE_DETECT_LANGUAGE": "False"})


@pytest.mark.parametrize(
    ("given", "ready_made", "orders"), [({}, True, [20]), ({}, False, []), (OWN, False, [20])]
)
def test_when_the_add_on_enables_it(given, ready_made, orders):
    settings = Settings(given)
    install(settings, ready_made)
    assert list(settings["ITEM_PIPELINES"].values()) == orders
