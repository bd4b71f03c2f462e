"""WARC files as other tools see them."""

import gzip
import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
from fastwarc.warc import ArchiveIterator


@dataclass
class Stored:
    fields: dict
    block: bytes

    @property
    def kind(self):
        return self.fields["WARC-Type"]

    @property
    def uri(self):
        return self.fields.get("WARC-Target-URI")

    @property
    def head(self):
        return self.block.partition(b"\r\n\r\n")[0] + b"\r\n"

    @property
    def body(self):
        return self.block.partition(b"\r\n\r\n")[2]

    @property
    def status(self):
        return int(self.block.split()[1])


def files(folder):
    return sorted(folder.glob("*.warc.gz"))


def read_file(path):
    with path.open("rb") as file:
        return [
            Stored(dict(record.headers.astuples()), record.reader.read())
            for record in ArchiveIterator(file, parse_http=False)
        ]


def read(folder, kind=None):
    records = [record for path in files(folder) for record in read_file(path)]
    return [record for record in records if kind in (None, record.kind)]


def index_of(path):
    lines = path.with_name(path.name.replace(".warc.gz", ".cdxj")).read_text().splitlines()
    assert lines == sorted(lines)
    return [(key, at, json.loads(rest)) for key, at, rest in (x.split(" ", 2) for x in lines)]


def assert_tidy(folder):
    """Only closed files, none of them empty, each with an index that leads to its captures."""
    assert len(list(folder.iterdir())) == 2 * len(files(folder)) > 0, list(folder.iterdir())
    for path in files(folder):
        records, data = read_file(path), path.read_bytes()
        assert records[0].kind == "warcinfo" and len(records) > 1
        assert records[0].fields["WARC-Filename"] == path.name
        indexed = sorted((entry for *_, entry in index_of(path)), key=lambda e: int(e["offset"]))
        captures = [record for record in records if record.kind in ("response", "revisit")]
        for entry, record in zip(indexed, captures, strict=True):
            member = gzip.decompress(data[int(entry["offset"]) :][: int(entry["length"])])
            assert member.startswith(b"WARC/1.1\r\n")
            assert member.endswith(b"\r\n\r\n" + record.block + b"\r\n\r\n")
            assert (entry["url"], entry["filename"]) == (record.uri, path.name)


def assert_verified(folder):
    """`warcio check` and `fastwarc check` pass on every file."""
    assert_tidy(folder)
    paths = [str(path) for path in files(folder)]
    _run("from warcio.cli import main; main()", "check", *paths)
    for path in paths:
        _run("from fastwarc.cli import main; main()", "check", "--quiet", "--verify-payloads", path)


def _run(code, *args):
    done = subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def missing(reason):
    if os.environ.get("STORMLIKE_REQUIRE_SERVERS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)
