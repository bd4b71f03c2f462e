import gzip
from io import BytesIO

import pytest
from warcio.warcwriter import WARCWriter

from scrapy_stormlike.errors import ParseError
from scrapy_stormlike.sinks.warc.exchanges import Recorder, rendering
from scrapy_stormlike.sinks.warc.reading import Catalog, load
from tests.sinks.warc.builders import exchange, records, series
from tests.support import archives

SITE = "http://example.org"


def bodies(catalog):
    return {
        entry.url.removeprefix(SITE): load(entry, None).body
        for entry in catalog.entries()
        if entry.status == 200
    }


def test_the_newest_telling_capture_wins_in_any_order_of_files(tmp_path):
    recorder = Recorder({"STORMLIKE_WARC_METADATA_KEYS": "tag"})
    names = ["changed", "gone", "busy", "posted", "headed", "rendered"]
    groups = [records(f"{SITE}/{name}", b"old") for name in names]
    first, original = recorder.records(exchange(f"{SITE}/same", b"old"))
    again = exchange(f"{SITE}/same", b"", 304, metadata={"tag": ["a", "b: c"]})
    groups += [
        first,
        recorder.records(again, original)[0],
        records(f"{SITE}/changed", b"new"),
        records(f"{SITE}/gone", b"", 404),
        records(f"{SITE}/busy", b"", 503),
        records(f"{SITE}/posted", b"thanks", method="POST"),
        records(f"{SITE}/headed", b"", method="HEAD"),
        [rendering(f"{SITE}/rendered", b"dom")],
    ]
    series(tmp_path, MAX_SIZE=1).write(groups)
    for paths in (archives.files(tmp_path), archives.files(tmp_path)[::-1]):
        catalog = Catalog(paths)
        assert bodies(catalog) == dict.fromkeys(
            ["/busy", "/posted", "/headed", "/same"], b"old"
        ) | {
            "/changed": b"new",
            "/rendered": b"dom",
        }
        assert [e.metadata for e in catalog.entries() if e.metadata] == [{"tag": ["a", "b: c"]}]
        assert (catalog.problems, catalog.unresolved_revisits) == ([], 0)
    assert Catalog([archives.files(tmp_path)[7]]).unresolved_revisits == 1


@pytest.mark.parametrize("compressed", [True, False])
def test_another_tools_file(tmp_path, compressed):
    with (tmp_path / "other.warc").open("wb") as file:
        writer = WARCWriter(file, gzip=compressed)

        def record(path, kind, block, **more):
            return writer.create_warc_record(SITE + path, kind, BytesIO(block), len(block), **more)

        head = b"HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n"
        chunked = record("/chunked", "response", head + b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
        writer.write_record(chunked)
        writer.write_record(record("/lying", "response", head + b"not chunked at all"))
        writer.write_record(record("/bare", "resource", b"bare", warc_content_type="text/plain"))
        writer.write_record(record("/odd", "response", b"HTTP/1.1 abc\r\n\r\n"))
        writer.write_request_response_pair(
            record("/form", "request", b"POST /form HTTP/1.1\r\n\r\n"),
            record("/form", "response", b"HTTP/1.1 200 OK\r\n\r\nthanks"),
        )
        digest = chunked.rec_headers["WARC-Payload-Digest"]
        writer.write_record(
            writer.create_revisit_record(
                f"{SITE}/twin",
                digest,
                chunked.rec_headers["WARC-Target-URI"],
                "2031-01-01T00:00:00Z",
            )
        )
    catalog = Catalog([tmp_path / "other.warc"])
    assert catalog.problems == []
    assert bodies(catalog) == {
        "/chunked": b"abc",
        "/twin": b"abc",
        "/lying": b"not chunked at all",
        "/bare": b"bare",
    }
    with pytest.raises(ParseError, match="larger than DOWNLOAD_MAXSIZE"):
        load(catalog.entries()[0], 2)


def test_a_damaged_file_costs_only_what_follows_the_damage(tmp_path):
    long = str(list(range(5000))).encode()
    series(tmp_path).write([records(f"{SITE}/1", b"1"), records(f"{SITE}/2", long)], close=True)
    data = archives.files(tmp_path)[0].read_bytes()
    for name, content, expected in [
        ("cut.warc.gz", data[:-3000], {"/1": b"1"}),
        ("cut.warc", gzip.decompress(data)[:-3000], {"/1": b"1"}),
        ("text.warc", b"some notes\n", {}),
    ]:
        (tmp_path / name).write_bytes(content)
        catalog = Catalog([tmp_path / name])
        assert bodies(catalog) == expected
        assert len(catalog.problems) == 1 and name in catalog.problems[0]
