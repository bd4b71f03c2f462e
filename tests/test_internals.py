import runpy

import pytest
from scrapy import Request
from scrapy.http import TextResponse
from scrapy.http.cookies import CookieJar

from scrapy_stormlike import _internals
from scrapy_stormlike.errors import ConfigError


@pytest.mark.parametrize(
    ("module", "owner", "name"),
    [
        ("cookies", CookieJar, "_cookies"),
        ("requests", Request, "_set_body"),
        ("responses", TextResponse, "_cached_selector"),
    ],
)
def test_a_private_attribute_that_scrapy_dropped_is_named(monkeypatch, module, owner, name):
    monkeypatch.setattr(owner, "__init__", lambda *args: None)
    monkeypatch.delattr(owner, name, raising=False)
    with pytest.raises(ConfigError, match=rf"has no {owner.__name__}\.{name}"):
        runpy.run_path(f"{_internals.__path__[0]}/{module}.py")
