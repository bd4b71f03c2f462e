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
