import math

import pytest

from scrapy_stormlike import settings
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.recrawl import FETCH_INTERVAL


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(90, 90), ("90", 90), ("90s", 90), (" 2 H ", 7200), ("1.5d", 129600), ("Never", math.inf)],
)
def test_durations(written, seconds):
    assert FETCH_INTERVAL({"STORMLIKE_FETCH_INTERVAL": written}) == seconds


@pytest.mark.parametrize("written", [-1, "1 fortnight", True, [], math.nan])
def test_a_wrong_value_names_the_setting_the_value_and_the_fix(written):
    with pytest.raises(
        ConfigError, match=r"STORMLIKE_FETCH_INTERVAL = .* is not valid. Use seconds"
    ):
        FETCH_INTERVAL({"STORMLIKE_FETCH_INTERVAL": written})


def test_every_default_is_valid_and_no_name_is_declared_twice():
    declared = settings.declared()
    assert len(declared) == len({id(s) for topic in settings.by_topic().values() for s in topic})
    settings.check({name: s.storm_default for name, s in declared.items()}, declared)
    settings.check({}, declared)


def test_secrets_stay_out_of_errors():
    with pytest.raises(ConfigError) as caught:
        settings.check({"STORMLIKE_AUTH": {"a": "hunter2"}}, ["STORMLIKE_AUTH"])
    assert "hunter2" not in str(caught.value)


def test_every_setting_in_bytes_takes_units():
    sizes = [
        s for s in settings.declared().values() if "bytes" in s.meaning and s.kind.name != "bool"
    ]
    assert len(sizes) >= 9
    for setting in sizes:
        assert setting({setting.full_name: "1.5 GB"}) == 3 << 29
        with pytest.raises(ConfigError, match="10MB"):
            setting({setting.full_name: "1.5"})
