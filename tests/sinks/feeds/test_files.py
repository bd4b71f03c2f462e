import csv
import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.sinks.feeds import files, ledger, spool
from scrapy_stormlike.sinks.feeds.batches import numbered
from scrapy_stormlike.sinks.feeds.formats import as_text


@given(st.lists(st.text(), max_size=4), st.integers(0, 200))
def test_a_feed_cut_anywhere_keeps_its_whole_lines(texts, size):
    lines = [json.dumps({"text": text}).encode() for text in texts]
    cut = b"".join(line + b"\n" for line in lines)[:size]
    file = io.BytesIO(cut)
    files.mend_last_line(file, b"\n", files.is_json)
    whole = [line for line, found in zip(lines, cut.split(b"\n"), strict=False) if line == found]
    assert file.getvalue() == b"".join(line + b"\n" for line in whole)


def test_a_long_torn_line_goes():
    file = io.BytesIO(b'{}\n{"a": "' + b"x" * 5_000_000)
    assert files.mend_last_line(file, b"\n", files.is_json) == 5_000_007
    assert file.getvalue() == b"{}\n"


@pytest.mark.parametrize(
    ("line", "is_whole"), [(b"1,2", True), (b'1,"2"', True), (b"1", False), (b'1,"2', False)]
)
def test_a_last_row_that_only_lacks_its_line_end_is_whole(line, is_whole):
    assert files.is_row(line, 2, csv.excel) == is_whole


@given(st.lists(st.lists(st.binary(max_size=5), max_size=3), max_size=3), st.integers(0, 150))
def test_a_spool_cut_anywhere_keeps_its_whole_records(records, size):
    with tempfile.TemporaryDirectory() as folder:
        path, whole = Path(folder, "part"), []
        path.touch()
        for record in records:
            spool.append(path, record)
            whole += [record] * (path.stat().st_size <= size)
        path.write_bytes(path.read_bytes()[:size])
        assert list(spool.read(path)) == whole


def write(feed, data, *, ours):
    with files.locked(feed) as file:
        if ours:
            ledger.note(feed.with_name("ledger"), file, data)
        file.write(data)


def withdraw(feed):
    ledger.withdraw(feed, list(feed.parent.glob("ledger")))
    return feed.read_bytes()


@given(st.lists(st.tuples(st.booleans(), st.lists(st.sampled_from("ab"), min_size=1, max_size=3))))
def test_rewinding_keeps_the_lines_of_others_even_if_they_equal_ours(writes):
    with tempfile.TemporaryDirectory() as folder:
        feed, theirs = Path(folder, "feed"), b""
        feed.touch()
        for ours, lines in writes:
            data = "".join(f"{line}\n" for line in lines).encode()
            write(feed, data, ours=ours)
            theirs += b"" if ours else data
        assert withdraw(feed) == theirs


@pytest.mark.parametrize(
    ("edited", "left"),
    [
        (b"one\ntwo\none\ntwo\nthr", b"one\ntwo\n"),
        (b"one\ntwo\none\nt", b"one\ntwo\n"),
        (b"one\ntwo\n", b"one\ntwo\n"),
        (b"one\ntwo\none\nother\n", b"one\ntwo\nother\n"),
        (b"zero\none\ntwo\nother\none\ntwo\nthree\n", b"zero\nother\none\ntwo\n"),
        (b"two\none\ntwo\nthree\nother\n", b"two\nother\n"),
        (b"a rotated file with other lines\n", b"a rotated file with other lines\n"),
        (b"", b""),
    ],
)
def test_rewinding_a_feed_that_was_changed(tmp_path, edited, left):
    feed = tmp_path / "feed"
    write(feed, b"one\ntwo\n", ours=False)
    write(feed, b"one\ntwo\n", ours=True)
    write(feed, b"three\n", ours=True)
    feed.write_bytes(edited)
    assert sorted(withdraw(feed).splitlines()) == sorted(left.splitlines())


@pytest.mark.parametrize(
    ("found", "mended", "rescued"),
    [
        (b"keep", b"keep new end", None),
        (b"keep ne", b"keep new end", None),
        (b"keep new end, more", b"keep new end, more", None),
        (b"keep the old end", b"keep the old end", None),
        (b"keep n!", b"keep n!", b" new end"),
    ],
)
def test_a_splice_that_was_killed_is_finished(tmp_path, monkeypatch, found, mended, rescued):
    feed = tmp_path / "feed"
    feed.write_bytes(b"keep the old end")
    with monkeypatch.context() as patch, files.locked(feed) as file:
        patch.setattr(files, "_append_journal", lambda *args: None)
        files.splice(file, 4, [b" new end"])
    feed.write_bytes(found)
    with files.locked(feed):
        pass
    expected = {"feed": mended} | ({"feed.rescued": rescued} if rescued else {})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_numbered_names():
    assert numbered("s3://a.b/c.d/items.json.gz", 2) == "s3://a.b/c.d/items-2.json.gz"
    assert numbered("items", 3) == "items-3"


def test_only_formulas_are_marked_as_text():
    for cell in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " \n=1"):
        assert as_text(cell) == f"'{cell}"
    for cell in ("a=b", "-1.5", "+49", "", -1, None):
        assert as_text(cell) == cell
