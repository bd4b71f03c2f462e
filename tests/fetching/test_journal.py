import os

from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.fetching.journal import Journal

KEY, OTHER_KEY, VARIANT, OTHER_VARIANT = b"k" * 16, b"o" * 16, b"v" * 8, b"w" * 8


def written(path, entries):
    journal = Journal(path)
    assert all(journal.add(*entry) for entry in entries)
    journal.close()


def test_answers_come_back_by_key_variant_and_occurrence(tmp_path):
    entries = [(KEY, VARIANT, b"1"), (KEY, OTHER_VARIANT, b"2"), (KEY, VARIANT, b"3")]
    written(tmp_path / "journal", [*entries, (OTHER_KEY, VARIANT, b"4")])
    journal = Journal(tmp_path / "journal")
    assert [journal.take(KEY, VARIANT, exact=True) for _ in range(3)] == [b"1", b"3", None]
    assert journal.take(OTHER_KEY, OTHER_VARIANT, exact=True) is None
    assert journal.take(OTHER_KEY, OTHER_VARIANT, exact=False) == b"4"
    assert (tmp_path / "journal").stat().st_mode & 0o777 == 0o600


def test_a_full_journal_keeps_what_it_has(tmp_path):
    journal = Journal(tmp_path / "journal", largest=5000)
    bodies = [os.urandom(2000) for _ in range(4)]
    assert [journal.add(KEY, VARIANT, body) for body in bodies] == [True, True, False, False]
    assert (tmp_path / "journal").stat().st_size <= 5000
    journal = Journal(tmp_path / "journal")
    assert [journal.take(KEY, VARIANT, exact=True) for _ in range(3)] == [*bodies[:2], None]


@given(st.lists(st.binary(max_size=200), min_size=1, max_size=8), st.data())
def test_damage_costs_answers_and_never_changes_one(tmp_path, bodies, data):
    path = tmp_path / "journal"
    path.unlink(missing_ok=True)
    keys = [bytes([n]) * 16 for n in range(len(bodies))]
    written(path, [(key, VARIANT, body) for key, body in zip(keys, bodies, strict=True)])
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(0, 255))
    path.write_bytes(content[: data.draw(st.integers(0, len(content)))])
    written(path, [(KEY, VARIANT, b"later")])
    journal = Journal(path)
    for key, body in zip(keys, bodies, strict=True):
        assert journal.take(key, VARIANT, exact=False) in {body, None}
    assert journal.take(KEY, VARIANT, exact=True) in {b"later", None}
