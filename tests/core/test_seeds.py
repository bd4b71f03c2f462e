import bz2
import gzip
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.core.seeds import (
    MAX_LINE,
    find_sources,
    parse_line,
    read_seeds,
    split_sources,
)
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.model import Outlink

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
        CLEAN.replace("\n", " \r").encode(),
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
        "notes.txt",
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


def saved(tmp_path, content, name="seeds.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(tmp_path / name)


TABLE = [
    Outlink("https://example.org/1,2", {"name": ['A, "b"; c'], "max.depth": ["2"]}),
    Outlink("https://example.net/", {"name": ["two\nlines"]}),
]
ROWS = '"A, ""b""; c"|"https://example.org/1,2"|2\n||\n\n"two\nlines"| Example.NET |\n'


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["", "Links\n\n", "Our sites, by name||\nAs of|2024|\n||\n"])
@pytest.mark.parametrize("column", ["url", '"URL"', "Web site", "Adresse"])
@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_a_table_from_a_spreadsheet(tmp_path, separator, title, column, name):
    text = f"{title}Name|{column}|MAX.DEPTH\n{ROWS}".replace("|", separator)
    assert saved(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig"), name) == (TABLE, [])


@pytest.mark.parametrize(
    "content",
    [
        "example.org\nwww.example.net/a\n",
        "Domain\nexample.org\nwww.example.net/a",
        "sep=,\n1,example.org\n2,www.example.net/a\n",
        '"1";"example.org"\n"2";"www.example.net/a"\n',
        "1\texample.org\n2\twww.example.net/a\n",
        "example.org,1\nwww.example.net/a,2\n",
        "https://example.org/,news\nhttps://www.example.net/a,sport\n",
        "https://example.org/;;\nhttps://www.example.net/a;;\n;;\n",
        "sep=;\nurl;\nhttps://example.org/;\nurl;\nhttps://www.example.net/a;\n",
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_lists_of_domains_and_tables_without_names(tmp_path, content, name):
    seeds = [Outlink("https://example.org/"), Outlink("https://www.example.net/a")]
    assert saved(tmp_path, content, name) == (seeds, [])


def test_a_domain_with_a_port_or_an_address_gets_http(tmp_path):
    seeds, _ = saved(tmp_path, "127.0.0.1\na.test:81\na.test:443\n1.5\nme@example.org")
    assert [s.url for s in seeds] == ["http://127.0.0.1/", "http://a.test:81/", "https://a.test/"]


@pytest.mark.parametrize(
    "urls",
    [
        ["https://a.test/1,2", "https://a.test/3,4"],
        ["https://a.test/a;id=1", "https://a.test/b;id=2"],
        ["https://a.test/?q=a,example.org", "https://a.test/?q=b,example.net"],
        ["https://a.test/?u=1,https://b.test/"],
        ["https://a.test/a,", "https://a.test/b"],
    ],
)
def test_separators_within_seed_lines_stay(tmp_path, urls):
    expected = [Outlink(url) for url in urls], []
    assert saved(tmp_path, "\n".join(urls), "a.txt") == expected
    assert saved(tmp_path, "\n".join(["url", *urls])) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "https://a.test/1,2\nhttps://a.test/3,4", "unclear whether ','"),
        ("a.csv", "from,to\nhttps://a.test/,https://b.test/", "columns 1 and 2 each hold URLs"),
        ("a.csv", 'url,name\nhttp://a.test/,"open\nhttp://b.test/,b', "line 2: a quoted cell"),
        ("a.txt", "http://a/\nhttp://b/é".encode("cp1252"), r"a\.txt, line 2, is not UTF-8"),
        ("a.txt", "http://a/".encode("utf-16-le"), "not text"),
        ("a.xlsx", "PK", "Save it as CSV"),
        ("a.zip", "PK", r"a\.zip cannot be read"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(ConfigError, match=message):
        saved(tmp_path, content, name)


def test_a_bad_row_costs_only_itself(tmp_path):
    rows = ["id,url", "1,n/a", "2,http://a/1,2", "#3,http://a/", "4", "5,http://b/"]
    seeds, problems = saved(tmp_path, "\n".join(rows))
    assert seeds == [Outlink("http://b/", {"id": ["5"]})]
    assert [problem.split("line ")[1][0] for problem in problems] == list("2345")


def test_archives(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w") as archive:
        archive.writestr("lists/", "")
        archive.writestr("lists/a.txt", CLEAN)
        archive.writestr("__MACOSX/lists/._a.txt", b"\0\xff")
        archive.writestr("b.txt.gz", gzip.compress(CLEAN.encode()))
    assert read(tmp_path / "a.ZIP") == (SEEDS * 2, [])
    assert saved(tmp_path, gzip.compress(CLEAN.encode()), "A.TXT.GZ") == (SEEDS, [])
    assert saved(tmp_path, bz2.compress(CLEAN.encode()), "a.bz2") == (SEEDS, [])


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (CLEAN, 1),
        ("1,example.org\n2,example.net,a=b\n3,example.com,,news\n", 4),
        ("rank,url,\n1,example.org,news\n", 1),
        ("rank,url\n1,example.org\n", 0),
    ],
)
def test_cells_without_a_name_are_counted(tmp_path, text, count):
    (file := tmp_path / "seeds").write_text(text, encoding="utf-8")
    unnamed = []
    assert list(read_seeds([str(file)], pytest.fail, unnamed.append))
    assert sum(unnamed) == count
