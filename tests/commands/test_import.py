"""Imports from stores laid out as StormCrawler 1.x and its later releases do it."""

import gzip
import json
from contextlib import closing
from hashlib import sha256
from zipfile import ZipFile

import pytest

from scrapy_stormlike.core.frontier.seeding import SeedHosts
from scrapy_stormlike.model import Status, UrlRecord
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient
from scrapy_stormlike.stores.clients.solr import CONFIGSETS, SolrClient
from scrapy_stormlike.stores.clients.sql import connect
from scrapy_stormlike.utils.urls import url_key
from tests.support.servers import params

SEED, KNOWN = "https://a.example/", "https://a.example/known"
DATE, DUE = "2031-03-04T05:06:07Z", 1_930_367_167_000
DEEP = {"depth": ["2"], "url.path": [SEED, "https://a.example/é?x=1"]}
DENIED = {"depth": ["1"], "error.cause": ["robots.txt"]}
MANY = 1100
RECORDS = [
    (SEED, "FETCHED", DATE, {}),
    ("https://a.example/#top", "DISCOVERED", DATE, {"depth": ["1"]}),
    (KNOWN, "DISCOVERED", DATE, DEEP),
    ("https://b.example/never-1x", "ERROR", "2099-12-30T23:00:00Z", DENIED),
    ("https://b.example/never-later", "ERROR", None, DENIED),
    ("ftp://a.example/file", "DISCOVERED", DATE, DEEP),
    *((f"https://c.example/{n}", "DISCOVERED", DATE, DEEP) for n in range(MANY)),
]


def fill_index(url):
    def action(number, address, status, date, metadata):
        metadata = {key.replace(".", "%2E"): values for key, values in metadata.items()}
        document = {"url": address, "status": status, "metadata": metadata}
        (metadata if number % 2 else document)["hostname" if number % 2 else "key"] = "a.example"
        header = {"_id": sha256(address.encode()).hexdigest(), "routing": "a.example"}
        return {"create": header}, document | ({"nextFetchDate": date} if date else {})

    with closing(ElasticsearchClient(f"{url}?shards=2", {})) as client:
        client.create_index(client.name, {"mappings": {"properties": {"url": {"type": "keyword"}}}})
        actions = [action(number, *record) for number, record in enumerate(RECORDS)]
        assert {i["status"] for i in client.bulk(client.name, actions, {"refresh": "true"})} == {
            201
        }
    return [url]


SOLR_SCHEMA = """<schema name="status" version="1.6">
<fieldType name="string" class="solr.StrField"/>
<fieldType name="long" class="solr.LongPointField" docValues="true"/>
<fieldType name="date" class="solr.DatePointField"/>
<uniqueKey>url</uniqueKey> <field name="url" type="string"/> <field name="_version_" type="long"/>
<field name="host" type="string"/> <field name="status" type="string"/>
<field name="nextFetchDate" type="date"/>
<dynamicField name="meta.*" type="string" multiValued="true"/></schema>"""


def fill_core(url, folder, monkeypatch):
    (conf := folder / "theirs/conf").mkdir(parents=True)
    (conf / "schema.xml").write_text(SOLR_SCHEMA)
    config = CONFIGSETS / "stormlike_status/conf/solrconfig.xml"
    (conf / "solrconfig.xml").write_bytes(config.read_bytes())
    monkeypatch.setattr("scrapy_stormlike.stores.clients.solr.CONFIGSETS", folder)
    documents = [
        {"url": address, "status": status, "host": "a.example", "nextFetchDate": date}
        | {f"meta.{key}": values for key, values in metadata.items()}
        for address, status, date, metadata in RECORDS
    ]
    with closing(SolrClient(url, {})) as client:
        client.create(client.name, "theirs")
        client.request(f"{client.name}/update", {"commit": "true"}, documents)
    return [url, "--metadata-prefix", "meta"]


def fill_table(url):
    def values(address, status, date, metadata):
        text = "".join(f"\t{key}={value}" for key, each in metadata.items() for value in each)
        return address, status, (date or "3000-01-01").strip("Z").replace("T", " "), text or None

    with closing(connect(url)) as database:
        database.execute("SET time_zone = '+00:00', sql_mode = ''")
        database.execute(
            "CREATE TABLE pages (url VARCHAR(255) PRIMARY KEY, status VARCHAR(16), "
            "nextfetchdate TIMESTAMP NULL, metadata TEXT, bucket SMALLINT, host VARCHAR(128))"
        )
        columns = ["url", "status", "nextfetchdate", "metadata"]
        database.insert("pages", columns, [values(*record) for record in RECORDS])
    return [url, "--table", "pages"]


@pytest.fixture
def target(project):
    url = f"sqlite:///{project.folder}/status.db"
    project.configure(STORMLIKE_STATUS_URL=url, STORMLIKE_CRAWL="moved")
    with open_store(url, "moved", {}) as store:
        yield store


@pytest.mark.parametrize(
    "name", params("opensearch", "solrcloud", "mariadb", "mysql", long=["solrcloud"])
)
def test_a_live_stormcrawler_store(server, name, project, target, tmp_path, monkeypatch):
    url = server(name).url()
    if name == "solrcloud":
        source = fill_core(url, tmp_path, monkeypatch)
    else:
        source = (fill_index if name == "opensearch" else fill_table)(url)
    target.add([known := UrlRecord(url_key(KNOWN), "a.example", KNOWN, Status.FETCHED)])

    process = project.command("import", *source, "--json")

    counts = {"imported": MANY + 3, "known": 2, "skipped": {"not a web URL": 1}, "requeued": 0}
    assert json.loads(process.out) == {"crawl": "moved", **counts}
    assert "ftp://a.example/file" in process.log
    rows = {row.url: row for row in target.scan()}
    assert len(rows) == MANY + 4
    assert rows[KNOWN] == known
    assert (rows[SEED].status, rows[SEED].due, rows[SEED].metadata) == (Status.FETCHED, DUE, {})
    last = f"https://c.example/{MANY - 1}"
    assert rows[last] == UrlRecord(url_key(last), "c.example", last, due=DUE, metadata=DEEP)
    for never in (rows["https://b.example/never-1x"], rows["https://b.example/never-later"]):
        assert (never.due, never.cause, never.metadata) == (None, "robots.txt", DENIED)
    (scope := SeedHosts()).refresh(target)
    assert scope.hosts == {"a.example"}


@pytest.mark.parametrize("name", params("opensearch"))
def test_a_wrong_index_is_explained(server, name, project, target):
    url = server(name).url()
    assert "no such index" in project.command("import", url, code=1).log
    with open_store(url, "ours", {}) as store:
        store.put_values({"run": 1})
        store.crawls()
    assert "holds no StormCrawler status" in project.command("import", f"{url}_status", code=1).log
    assert target.crawls() == []


def test_our_own_export_from_a_file_or_a_pipe(project, target):
    row = UrlRecord(
        url_key(SEED), "a.example", SEED, Status.FETCHED, DUE, "", DEEP, "{}", {"good": True}
    )
    target.add([row])
    dump = project.command("export", "--full").out
    project.write("dump.jsonl", b"\xef\xbb\xbf" + dump.replace("\n", "\r\n\r\n").encode())
    project.configure(STORMLIKE_CRAWL=None)  # The export names it.
    project.write("dump.GZ", gzip.compress(dump.replace("\n", "\r\n").encode("utf-16")))
    with ZipFile(project.folder / "dump.zip", "w") as archive:
        archive.writestr("dump.jsonl", dump)
        archive.writestr("__MACOSX/._dump.jsonl", b"\0\5")
    for source in ("dump.jsonl", "dump.GZ", "dump.zip", "-"):
        target.reset()
        assert "moved: 1 imported" in project.command("import", source, stdin=dump).out
        assert list(target.scan()) == [row]


def test_a_bad_source_is_explained(project, target):
    project.write("dump.gz", b"\x1f\x8b\x08")
    for source, message in [
        ("absent.jsonl", "Cannot read absent.jsonl: No such file"),
        ("dump.gz", "Cannot read dump.gz: Compressed file ended"),
        ("redis://me:s3cret@127.0.0.1/0", "redis://me:***@127.0.0.1/0 is no StormCrawler status"),
    ]:
        assert message in project.command("import", source, code=1).log
