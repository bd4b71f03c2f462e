import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.core.policy.pacing import Pace, Pacer, retry_after

NOON = "Tue, 04 Mar 2031 12:00:00 GMT"


@pytest.mark.parametrize(
    ("header", "date", "seconds"),
    [
        (" 120 ", "", 120),
        ("Tue, 04 Mar 2031 12:00:30 GMT", NOON, 30),
        ("Tue, 04 Mar 2031 11:00:00 GMT", NOON, 0),
        ("-5", NOON, None),
        ("soon", NOON, None),
        ("", "", None),
    ],
)
def test_retry_after(header, date, seconds):
    assert retry_after(header, date, 0) == seconds


@given(st.text(), st.text())
def test_any_retry_after_is_a_wait_or_nothing(header, date):
    assert (retry_after(header, date, 0) or 0) >= 0


def test_the_delay_runs_from_the_end_of_a_fetch():
    pace = Pace(2, 1)
    pace.note_sent(10)
    assert not pace.is_ready(100)
    pace.note_answered(10, 15)
    assert pace.next_time() == 17


def test_a_concurrent_queue_does_not_wait_for_a_slow_answer():
    pace = Pace(2, 4)
    pace.note_sent(10)
    assert pace.next_time() == 13
    pace.note_answered(10, 10.25)
    assert pace.next_time() == 12.25


def test_pauses_grow_to_a_cap_and_long_ones_park_the_host():
    pacer = Pacer({"STORMLIKE_MAX_PAUSE": 100}, 0, 1)
    pace, pauses = pacer.pace("a"), []
    for strike in range(9):
        pauses.append((pacer.back_off(pace, None, 1000 * strike, "HTTP 503"), pace.parked))
    assert [seconds for seconds, _ in pauses] == [1, 2, 4, 8, 16, 32, 64, 100, 100]
    assert [parked for _, parked in pauses].index(True) == 6


def test_the_next_owner_carries_on():
    old = Pace(1, 1)
    old.set_crawl_delay("https://a", 120)
    old.note_sent(10)
    old.note_answered(10, 11)
    released, taken_over = Pace(1, 1), Pace(1, 1)
    released.restore(old.dump(1000), 500, 600, blind=False)
    taken_over.restore(old.dump(1000), 500, 600, blind=True)
    assert (released.next_time(), taken_over.next_time()) == (631, 720)


def test_metadata_lengthens_a_delay_and_never_shortens_it():
    pace = Pace(1, 1)
    pace.heed({"crawl.delay": ["2500"]})
    pace.heed({"crawl.delay": ["10"]})
    assert pace.delay == 2.5


def test_a_hosts_failures_pass_to_its_next_owner():
    pace, successor = Pace(1, 1), Pace(1, 1)
    pace.failures = 3
    successor.restore(pace.dump(0), 0, 0, blind=False)
    assert successor.failures == 3
