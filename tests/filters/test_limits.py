import json

import pytest

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters.base import MAX_RULES, Context
from scrapy_stormlike.parsefilters import CollectionTagger, CssFilter, LdJsonFilter, XPathFilter
from scrapy_stormlike.urlfilters import FastFilter, RegexFilter, RegexNormalizer

MANY = MAX_RULES + 1
# No rule is valid, so the limit's message shows that none was compiled.
FILES = {
    RegexFilter: "# Ours\n" + "-(\n" * MANY,
    RegexNormalizer: f"<regex-normalize>{'<regex/>' * MANY}</regex-normalize>",
    FastFilter: json.dumps([{"scope": "GLOBAL", "patterns": ["("] * MANY}]),
    CollectionTagger: json.dumps({"collections": [{"name": "a", "includePatterns": ["("] * MANY}]}),
}


@pytest.mark.parametrize("kind", FILES)
def test_too_many_rules_are_refused_before_any_is_compiled(tmp_path, kind):
    (file := tmp_path / "rules").write_text(FILES[kind])
    with pytest.raises(ConfigError, match=r"has 100,001 rules\. The limit is 100,000"):
        kind(file=file).open(Context({}))


@pytest.mark.parametrize("kind", [XPathFilter, CssFilter, LdJsonFilter])
def test_too_many_expressions_are_refused_before_any_is_compiled(kind):
    with pytest.raises(ConfigError, match="has 100,001 rules"):
        kind({"one": "(", "others": ["("] * MAX_RULES}).open(Context({}))
