from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.core.policy.positions import (
    LAST_GENERATION,
    LOWEST_PRIORITY,
    QUEUED,
    QueuePositions,
)

generations = st.integers(0, LAST_GENERATION)
priorities = st.integers(LOWEST_PRIORITY, -LOWEST_PRIORITY)


@given(generations, priorities, st.integers(0, 2**40))
def test_a_place_is_negative_and_fits_a_double(generation, priority, sequence):
    positions = QueuePositions(generation, sequence)
    place = positions.next(priority)
    assert -(2**53) <= place <= QUEUED and positions.is_current(place)


@given(priorities, priorities)
def test_a_later_request_goes_first_only_with_a_higher_priority(first, second):
    positions = QueuePositions(3)
    overtakes = positions.next(first) > positions.next(second)
    assert overtakes == (second > first) or (
        not overtakes and max(abs(first), abs(second)) > 30_000
    )


@given(st.integers(1, LAST_GENERATION), priorities, priorities)
def test_a_new_generation_goes_ahead_of_all_that_is_left(generation, old, new):
    left, positions = QueuePositions(generation - 1).next(old), QueuePositions(generation)
    assert positions.next(new) < left and not positions.is_current(left)


def test_lifo_goes_by_priority_then_newest_first_then_start_requests_in_their_order():
    positions = QueuePositions(0, lifo=True)
    place = {
        "first start": positions.next(is_start=True),
        "old": positions.next(),
        "put off": positions.next(LOWEST_PRIORITY),
        "urgent": positions.next(1),
        "second start": positions.next(is_start=True),
        "put off later": positions.next(LOWEST_PRIORITY),
        "new": positions.next(),
    }
    assert sorted(place, key=place.get) == [
        *("urgent", "new", "old", "first start", "second start", "put off", "put off later")
    ]


@given(st.booleans(), st.integers(0, 2**34))
def test_the_order_of_age_and_priority_holds_past_four_million_requests(lifo, count):
    for old in (count, 2**20 - 2, 2**21 - 2, 2**22 - 2):
        first, second, much_later = (
            QueuePositions(0, n, lifo=lifo).next() for n in (old, old + 1, old + old // 100 + 2)
        )
        assert first >= second >= much_later if lifo else first <= second <= much_later
        assert first != much_later
        assert QueuePositions.outranks(
            QueuePositions(0, old, lifo=lifo).next(1), QueuePositions(0, lifo=lifo).next()
        )
