import io
import json

from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.scheduler.feeds import mend_last_line


@given(st.lists(st.text(), max_size=4), st.integers(0, 200))
def test_a_feed_cut_anywhere_keeps_its_whole_lines(texts, size):
    lines = [json.dumps({"text": text}).encode() for text in texts]
    cut = b"".join(line + b"\n" for line in lines)[:size]
    file = io.BytesIO(cut)
    mend_last_line(file, is_json=True)
    whole = [line for line, found in zip(lines, cut.split(b"\n"), strict=False) if line == found]
    assert file.getvalue() == b"".join(line + b"\n" for line in whole)


def test_a_long_torn_line_goes():
    file = io.BytesIO(b'{}\n{"a": "' + b"x" * 200_000)
    assert mend_last_line(file, is_json=True) == 200_007
    assert file.getvalue() == b"{}\n"
