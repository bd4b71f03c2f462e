"""Rules that can accept nothing are an error, and no others are."""

import pytest

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.urlfilters import FastFilter, RegexFilter
from tests.urlfilters.test_filters import load, result

URL = "https://example.org/docs/a"
CATCH_ALL = ["", ".", ".*", "^.+$", "(.*)$", "^https?://", "(?i)^HTTP", "/", r"\w", "x|"]
ALLOW = {"scope": "host:example.org", "patterns": ["AllowPath ^/docs/"]}


def everywhere(*patterns):
    return {"scope": "GLOBAL", "patterns": list(patterns)}


@pytest.mark.parametrize(
    "text",
    ["", "# none yet", "-/cart", "-/cart\n +.", "-/cart\n+ ", "-/a\n+/a"]
    + [f"-/cart\n-{pattern}\n+." for pattern in CATCH_ALL],
)
def test_a_regex_file_that_keeps_nothing(tmp_path, text):
    (file := tmp_path / "rules.txt").write_text(text)
    with pytest.raises(ConfigError, match=r"rules\.txt.* every URL"):
        load(RegexFilter(file=file))


@pytest.mark.parametrize(
    "rules",
    [
        ["+/docs/", "-."],
        ["+docs|two words "],
        [r"-^https?://(?!example\.org)", "+."],
        [r"-^https?://(?!example\.org).*$", "+."],
        ["-/$", "+."],
        [r"-/\B.$", "+."],
        [r"-/\.*$", "+."],
        ["-^http:", "+."],
        ["-^.{0,9}$", "+."],
    ],
)
def test_regex_rules_that_keep_something(rules):
    assert result(load(RegexFilter(rules)), URL) == URL


@pytest.mark.parametrize(
    "fast",
    [
        FastFilter([everywhere("DenyPath /cart", "DenyPathQuery .+", "AllowPath .")]),
        FastFilter([ALLOW, everywhere("DenyPath .")]),
        FastFilter([everywhere("DenyPath ^/")], allow_is_final=True),
    ],
)
def test_fast_rules_that_keep_nothing(fast):
    with pytest.raises(ConfigError, match="denies every URL"):
        load(fast)


@pytest.mark.parametrize(
    "fast",
    [
        FastFilter([everywhere("AllowPathQuery docs", "DenyPath .")]),
        FastFilter([everywhere("DenyPath ^/$")]),
        FastFilter([ALLOW, everywhere("DenyPath .")], allow_is_final=True),
        FastFilter([{"scope": "host:other.example", "patterns": ["DenyPath ."]}]),
    ],
)
def test_fast_rules_that_keep_something(fast):
    assert result(load(fast), URL) == URL
