import asyncio
import errno
import os
import random
import shutil

import pytest

from scrapy_stormlike.errors import ConfigError, StorageError
from scrapy_stormlike.settings import check
from scrapy_stormlike.sinks.warc.archive import Archive
from scrapy_stormlike.sinks.warc.exchanges import Recorder, rendering
from scrapy_stormlike.sinks.warc.repair import close_abandoned
from tests.sinks.warc.builders import exchange, records, series
from tests.support import archives
from tests.support.project import wait_for


def pages(count, size=0):
    noise = random.Random(1)
    return [records(f"http://example.org/{n}", noise.randbytes(size)) for n in range(count)]


def uris(folder):
    return [record.uri for record in archives.read(folder, "response")]


def test_no_records_make_no_file(tmp_path):
    series(tmp_path).write([], close=True)
    assert list(tmp_path.iterdir()) == []


def test_rotation_by_size_keeps_exchanges_whole(tmp_path):
    series(tmp_path, MAX_SIZE="10 KB", PREFIX="news").write(pages(4, 6000), close=True)
    archives.assert_tidy(tmp_path)
    for serial, path in enumerate(archives.files(tmp_path)):
        assert path.name.split("-")[::2] == ["news", f"0000{serial}"]
        kinds = [record.kind for record in archives.read_file(path)]
        assert kinds == ["warcinfo", "request", "response", "request", "response"]
    assert len(uris(tmp_path)) == 4


def test_an_idle_file_rotates_by_age(tmp_path):
    writer = series(tmp_path, MAX_AGE="200ms")
    writer.write(pages(1))
    wait_for(lambda: writer.write([]) or archives.files(tmp_path))
    writer.write([], close=True)
    archives.assert_tidy(tmp_path)
    assert len(archives.files(tmp_path)) == 1


def test_workers_share_a_folder_and_leave_live_and_foreign_files_alone(tmp_path):
    foreign = tmp_path / "IAH-20310304050607089-00000-123~host~8443.warc.gz.open"
    foreign.write_bytes(b"half a record")
    writers = [series(tmp_path) for _ in range(3)]
    for writer in writers:
        writer.write(pages(1))
    close_abandoned(tmp_path)
    assert len(list(tmp_path.glob("*.open"))) == 4 and foreign.read_bytes() == b"half a record"
    for writer in writers:
        writer.write(pages(1), close=True)
    assert len(uris(tmp_path)) == 6


@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["kill", "power cut"])
def test_a_file_cut_anywhere_is_repaired(tmp_path, tail):
    series(tmp_path / "whole").write([*pages(2), *pages(1, 70_000)], close=True)
    [whole] = archives.files(tmp_path / "whole")
    data, index = whole.read_bytes(), archives.index_of(whole)
    ends = sorted(int(entry["offset"]) + int(entry["length"]) for *_, entry in index)
    # Zeros could restore the last bytes of a member, which are those of a small number.
    for size in [*range(0, ends[1] + 500, 211), *ends, *(end - 4 for end in ends)]:
        folder = tmp_path / "cut"
        folder.mkdir()
        (folder / f"{whole.name}.open").write_bytes(data[:size] + tail)
        close_abandoned(folder)
        if kept := max((end for end in ends if end <= size), default=0):
            archives.assert_tidy(folder)
            assert (folder / whole.name).read_bytes() == data[:kept]
            assert all(line in index for line in archives.index_of(folder / whole.name))
        else:
            assert list(folder.iterdir()) == []
        shutil.rmtree(folder)


def test_after_a_full_disk_no_flush_succeeds_and_the_file_is_whole(tmp_path, monkeypatch):
    def full(descriptor):
        monkeypatch.undo()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    async def crawl():
        archive = Archive(series(tmp_path))
        first, second = pages(2)
        archive.add(first)
        await archive.flush()
        monkeypatch.setattr(os, "fsync", full)
        archive.add(second)
        return await asyncio.gather(archive.flush(), archive.flush(), return_exceptions=True)

    for error in asyncio.run(crawl()):
        assert isinstance(error, StorageError) and "No space left" in str(error)
    archives.assert_tidy(tmp_path)
    assert uris(tmp_path) == ["http://example.org/0"]


def test_odd_urls_cost_no_record(tmp_path):
    odd = ["http://h/a b\r\nX: é\udc80", "http://[::1]:8/%", "http://h:port/", "http:", "http://?"]
    series(tmp_path).write([records(url) for url in odd], close=True)
    archives.assert_verified(tmp_path)
    assert uris(tmp_path) == ["http://h/a%20b%0D%0AX:%20%C3%A9%ED%B2%80", *odd[1:]]


def test_revisits_reach_the_file_with_their_headers(tmp_path):
    recorder = Recorder({})
    first, original = recorder.records(exchange())
    later = [recorder.records(e, original)[0] for e in (exchange(), exchange(body=b"", status=304))]
    series(tmp_path).write([first, *later, [rendering("http://h/", b"dom")]], close=True)
    archives.assert_verified(tmp_path)
    assert [record.block for record in archives.read(tmp_path, "revisit")] == [first[1].head, b""]


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match=r"STORMLIKE_WARC_DIR = .*file.*Not a directory"):
        series(tmp_path / "file" / "warc")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PREFIX", "../up"),
        ("MAX_SIZE", "big"),
        ("MAX_SIZE", 0),
        ("MAX_AGE", 0),
        ("INFO", {"a b": 1}),
    ],
)
def test_wrong_settings(name, value):
    settings = {f"STORMLIKE_WARC_{name}": value}
    with pytest.raises(ConfigError, match=f"STORMLIKE_WARC_{name} = .* Use "):
        check(settings, settings)
