"""Keys are stored, so a change in one, by us or a library, makes its URL new to every crawl."""

import json

import pytest

from scrapy_stormlike.utils.urls import url_key
from tests.released.make import DATA, FINGERPRINTERS, URLS, row_keys


def golden(kind):
    lines = map(json.loads, (DATA / "keys.jsonl").read_text().splitlines())
    return [pair for found, *pair in lines if found == kind]


def test_url_keys_are_those_of_the_release():
    assert [[url, url_key(url)] for url in URLS] == golden("url_key")


@pytest.mark.parametrize("fingerprinter", FINGERPRINTERS)
def test_requests_get_the_rows_that_the_release_gave_them(project, fingerprinter):
    found = row_keys(project, fingerprinter, STORMLIKE_MODE="incremental")
    expected = {key: url for url, key in golden(fingerprinter)}
    changed = [url for url, key in found if key not in expected]
    # Scrapy's own `fingerprint` does not know `verbatim_url` in 2.14.
    assert [url for url in changed if fingerprinter == "default" or "verbatim" not in url] == []
    assert len(found) == len(expected)
