import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.model import Status
from scrapy_stormlike.stormcrawler.status_import import to_row, was_seed
from scrapy_stormlike.stormcrawler.status_sources import Record, split_metadata
from scrapy_stormlike.utils.urls import url_key

URL = "https://a.example/"


@pytest.mark.parametrize(
    ("date", "due"),
    [
        ("2031-03-04T05:06:07.089Z", 1_930_367_167_089),
        ("2031-03-04T06:06:07.089+01:00", 1_930_367_167_089),
        ("2031-03-04T05:06:07", 1_930_367_167_000),
        (1_930_367_167_089, 1_930_367_167_089),
        ("1930367167089", 1_930_367_167_089),
        ("1960-01-01T00:00:00Z", 0),
        ("2099-12-30T23:00:00.000Z", None),
        ("3000-01-01T00:00:00Z", None),
        (None, None),
    ],
)
def test_dates(date, due):
    assert to_row(Record(URL, "FETCHED", date, {})).due == due


def test_a_failing_url_keeps_its_count_and_cause():
    metadata = {"fetch.error.count": ["2"], "fetch.exception": ["Unknown host"], "depth": ["1"]}
    row = to_row(Record("HTTPS://A.example:443#top", "FETCH_ERROR", None, metadata))
    assert (row.key, row.url, row.status) == (url_key(URL), URL, Status.FETCH_ERROR)
    assert (row.cause, row.private, row.metadata) == ("Unknown host", {"errors": 2}, metadata)
    assert not was_seed(row)


junk = st.none() | st.text() | st.floats() | st.integers() | st.lists(st.text(), max_size=1)


@given(st.just(URL) | junk, st.sampled_from(Status) | junk, junk)
def test_any_record_is_a_row_or_has_a_known_reason(url, status, date):
    try:
        due = to_row(Record(url, status, date, {})).due
    except ValueError as error:
        assert str(error) in {"not a web URL", "unknown status", "unreadable date"}
    else:
        assert due is None or 0 <= due < 2**53


@given(
    st.dictionaries(st.text("ab.", min_size=1), st.lists(st.text("x=é", min_size=1), min_size=1))
)
def test_a_tables_metadata(metadata):
    text = "".join(f"\t{key}={value}" for key, values in metadata.items() for value in values)
    assert split_metadata(text) == split_metadata(text[1:] + "\tstray\tblank= ") == metadata
