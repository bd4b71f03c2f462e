import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Outlink
from scrapy_stormlike.seeds import MAX_LINE, find_sources, parse_line, read_seeds, split_sources

CLEAN = "# news\nhttps://example.org/é\tsection=café\ttag=a\ttag=b=c\tjunk\tblank=\nhttp://example.net\n"
SEEDS = [
    Outlink("https://example.org/%C3%A9", {"section": ["café"], "tag": ["a", "b=c"]}),
    Outlink("http://example.net/"),
]


def read(*sources):
    problems = []
    return list(read_seeds(find_sources(map(str, sources), {}), problems.append)), problems


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", " \r").encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("http://example.net\n", '"HTTP://Example.NET"\t\t').encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    (tmp_path / "a.txt").write_bytes(saved)
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(saved))
    assert read(tmp_path / "a.txt") == read(tmp_path / "*.gz") == (SEEDS, [])


def test_a_bad_line_costs_only_itself(tmp_path):
    lines = [
        "example.org",
        "file:///etc/hosts",
        "http://a/ k=v",
        "http://a/" + "x" * 3 * MAX_LINE,
        "http://b/",
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    seeds, problems = read(tmp_path)
    assert seeds == [Outlink("http://b/")]
    assert [problem.split(", ")[1][:7] for problem in problems] == [
        f"line {n}:" for n in range(1, 5)
    ]


def test_a_missing_file_is_an_error():
    with pytest.raises(ConfigError, match="neither a file nor a URL"):
        read("no-such-*.txt")


@pytest.mark.parametrize("rest", [b"", b"\xff" * 30])
def test_a_damaged_archive_is_an_error(tmp_path, rest):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"")[:10] + rest)
    with pytest.raises(ConfigError, match=r"a\.gz cannot be read"):
        read(tmp_path)


def test_a_comma_within_a_url_stays(tmp_path):
    file = tmp_path / "a.txt"
    file.touch()
    given = f"{file},http://a/1,2, https://b/,{file}"
    assert split_sources(given) == [str(file), "http://a/1,2", "https://b/", str(file)]


@given(st.text() | st.text().map("http://a/{}".format))
def test_any_line_is_a_web_url_or_nothing_or_refused(line):
    try:
        seed = parse_line(line)
    except ValueError:
        return
    assert seed is None or seed.url.startswith(("http://", "https://"))
