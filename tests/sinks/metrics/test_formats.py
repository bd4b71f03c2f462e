import math
from datetime import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings import monitoring
from scrapy_stormlike.sinks.metrics.health import Stall
from scrapy_stormlike.sinks.metrics.points import MAX_NAME, flatten
from scrapy_stormlike.sinks.metrics.prometheus import render

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.text(), parts, max_size=3),
    max_leaves=8,
)


def test_nested_values_become_names_and_all_but_numbers_is_dropped():
    stats = {
        "plain": 1,
        "shop": {"price": Decimal("2.5"), "sizes": [3, "large", {"eu": 44}]},
        "dropped": [True, None, "7", datetime.now(), math.nan, math.inf, 10**400],
    }
    assert flatten(stats) == {
        "plain": 1,
        "shop.price": 2.5,
        "shop.sizes.0": 3,
        "shop.sizes.2.eu": 44,
    }


def test_names_lose_passwords_and_stay_apart_when_cut():
    names = flatten(
        {"seen/https://me:secret@a.example/": 1, "x" * 999 + "1": 1, "x" * 999 + "2": 1}
    )
    assert len(names) == 3
    assert "seen/https://me:***@a.example/" in names


def test_a_value_that_contains_itself_ends():
    loop = [1]
    loop += [loop] * 500
    assert 0 < len(flatten({"loop": loop})) <= 1000


@given(st.dictionaries(st.text(), anything, max_size=4), st.text())
def test_any_stats_give_one_line_for_each_number(stats, crawl):
    numbers = flatten(stats)
    assert all(name.isprintable() and len(name) <= MAX_NAME for name in numbers)
    numbers = {f"own/{name}": number for name, number in numbers.items()}
    assert render(numbers, crawl).count("\n") == render({}, "").count("\n") + len(numbers)


def test_prometheus_names_types_units_and_labels():
    stats = {
        "stormlike/fetch/time_ms": 1500,
        "stormlike/buffer/urls": 4,
        "stormlike/buffer/timed_out": 2,
        "stormlike/crawl/errors": {'say "no" \\': 3},
        "item_scraped_count": 9,
    }
    assert {
        'stormlike_fetch_time_seconds_total{crawl="c"} 1.5',
        "# TYPE stormlike_fetch_time_seconds_total counter",
        "# TYPE stormlike_buffer_urls gauge",
        "# TYPE stormlike_buffer_timed_out_total counter",
        r'stormlike_crawl_errors{cause="say \"no\" \\",crawl="c"} 3.0',
        'scrapy_stat{crawl="c",name="item_scraped_count"} 9.0',
        'stormlike_index_indexed_total{crawl="c"} 0.0',
    } <= set(render(flatten(stats), "c").splitlines())


def test_a_stall_counts_from_the_later_of_work_arriving_and_the_last_success():
    stall = Stall()
    assert stall.measure(1000, has_work=False, last_success=1) == 0
    assert stall.measure(2000, has_work=True, last_success=1) == 0
    assert stall.measure(2050, has_work=True, last_success=1) == 50
    assert stall.measure(2060, has_work=True, last_success=2055) == 5
    assert stall.measure(2070, has_work=False, last_success=2055) == 0


@pytest.mark.parametrize("given", ["9410-9412", " 9410, 9412", "[9410, 9412]", [9410, 9412]])
def test_a_port_range_can_be_written_as_scrapy_writes_one(given):
    assert monitoring.PROMETHEUS_PORT({"STORMLIKE_PROMETHEUS_PORT": given}) == range(9410, 9413)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("PROMETHEUS_PORT", ports) for ports in ["9-1", 70000, True, "http", [1, 2, 3]]),
        ("METRICS_INTERVAL", 0),
        ("METRICS_TABLE", "a; DROP TABLE b"),
        ("METRICS_TTL", 0),
    ],
)
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(ConfigError, match=f"STORMLIKE_{name} = "):
        getattr(monitoring, name)({f"STORMLIKE_{name}": value})
