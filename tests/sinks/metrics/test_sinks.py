from contextlib import closing

import pytest

from scrapy_stormlike.errors import ConfigError, Unavailable
from scrapy_stormlike.sinks.metrics import sender
from scrapy_stormlike.sinks.metrics.points import Point
from scrapy_stormlike.sinks.metrics.sinks import SqlSink, open_sink
from scrapy_stormlike.stores.clients import sql
from scrapy_stormlike.stores.clients.solr import SolrClient
from tests.support.project import wait_for
from tests.support.servers import params

NEW_YEAR = 1_924_992_000_000  # 2031-01-01
ODD = "shop/'é😀\" %s ? ${x}"


def stored(url):
    """Each point's crawl, name, value and delta, as a user would query them."""
    fields = ("crawl", "name", "value", "delta")
    if url.startswith("solr"):
        with closing(SolrClient(url, {})) as client:
            client.request(f"{client.name}/update", {"commit": "true"}, [])
            documents = list(client.scroll(client.name, {}, "id"))
    elif url.startswith("opensearch"):
        documents = [hit["_source"] for hit in hits(url)]
    else:
        with closing(sql.connect(url)) as db:
            return sorted(map(tuple, db.query(f"SELECT {','.join(fields)} FROM stormlike_metrics")))
    return sorted(tuple(document[field] for field in fields) for document in documents)


def hits(url):
    from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient

    with closing(ElasticsearchClient(url, {})) as client:
        client.request("POST", f"{client.name}*/_refresh")
        return client.search(f"{client.name}*", {"size": 100, "sort": "timestamp"})["hits"]["hits"]


@pytest.mark.parametrize(
    "name", ["sqlite", *params("postgresql", "mariadb", "mysql", "opensearch", "solr", "solrcloud")]
)
def test_points_are_stored_once_and_expire_by_crawl(name, server, tmp_path):
    url = f"sqlite:///{tmp_path}/metrics.db" if name == "sqlite" else server(name).url()
    points = [
        Point(NEW_YEAR - 1, ODD, "w1", ODD, 1.5, 1.5),
        Point(NEW_YEAR - 1, "other", "w2", "pages", 7, 7),
        Point(NEW_YEAR, ODD, "w1", ODD, 2**40 + 0.5, -1),
    ]
    expected = [(point.crawl, point.name, point.value, point.delta) for point in points]
    with closing(open_sink(url, {})) as sink:
        for _ in range(2):
            sink.prepare()
            sink.write(points)
        assert stored(url) == sorted(expected)
        sink.expire(ODD, NEW_YEAR)
        assert stored(url) == sorted(expected[1:])


@pytest.mark.parametrize("name", params("opensearch"))
@pytest.mark.parametrize(
    ("rotation", "dates"),
    [("daily", ["2030-12-31", "2031-01-01"]), ("Monthly", ["2030-12", "2031-01"])],
)
def test_indices_rotate_by_the_time_of_the_point(name, rotation, dates, server):
    url = server(name).url()
    with closing(open_sink(url, {"STORMLIKE_METRICS_ROTATION": rotation})) as sink:
        sink.write([Point(at, "c", "w", "pages", 1, 1) for at in (NEW_YEAR - 1, NEW_YEAR)])
    assert [hit["_index"].partition("-")[2] for hit in hits(url)] == dates


@pytest.mark.parametrize("name", params("opensearch"))
def test_points_go_through_an_alias(name, server):
    alias = (url := server(name).url()).rpartition("/")[2]
    server(name).http("PUT", f"{alias}-000001", {"aliases": {alias: {"is_write_index": True}}})
    with closing(open_sink(url, {})) as sink:
        sink.write([Point(at, "c", "w", "pages", at % 2, 1) for at in (NEW_YEAR - 1, NEW_YEAR)])
        assert len(stored(url)) == 2
        sink.expire("c", NEW_YEAR)
    assert stored(url) == [("c", "pages", 0, 1)]


@pytest.mark.parametrize("name", params("opensearch"))
@pytest.mark.parametrize(
    ("pattern", "rotation", "written"),
    [
        ("-*-*", "daily", "{}-2031.01.01"),
        ("-*-*", "monthly", "{}-2031.01"),
        ("*", "daily", ".ds-{}-2031-01-01-000001"),
        ("*", None, ".ds-{}-000001"),
    ],
)
def test_a_data_stream_template_is_no_obstacle(name, pattern, rotation, written, server):
    prefix, http = (url := server(name).url()).rpartition("/")[2], server(name).http
    http(
        "PUT",
        f"_index_template/{prefix}",
        {"index_patterns": [prefix + pattern], "data_stream": {}},
    )
    try:
        with closing(open_sink(url, {"STORMLIKE_METRICS_ROTATION": rotation})) as sink:
            for _ in range(2):
                sink.prepare()
                sink.write([Point(NEW_YEAR, "c", "w", "pages", 1, 1)])
        assert [hit["_index"] for hit in hits(url)] == [written.format(prefix)]
    finally:
        http("DELETE", f"_data_stream/{prefix}*")
        http("DELETE", f"_index_template/{prefix}")


@pytest.mark.parametrize(
    ("url", "settings", "message"),
    [
        ("redis://me:secret@127.0.0.1/0", {}, r"METRICS_URL = 'redis://me:\*\*\*@"),
        ("me:secret@127.0.0.1", {}, r"METRICS_URL = 'me:\*\*\*@"),
        ("sqlite:///m.db", {"STORMLIKE_METRICS_ROTATION": "daily"}, "is for Elasticsearch"),
        (
            "opensearch+http://127.0.0.1/m",
            {"STORMLIKE_METRICS_ROTATION": "daily", "STORMLIKE_METRICS_TTL": "1d"},
            "does not go with",
        ),
    ],
)
def test_a_sink_that_cannot_work_is_refused(url, settings, message):
    with pytest.raises(ConfigError, match=message):
        open_sink(url, settings)


def test_an_outage_drops_old_samples_but_no_count_and_warns_once(tmp_path, monkeypatch, caplog):
    class Flaky(SqlSink):
        down = True

        def write(self, points):
            if self.down:
                raise Unavailable("down")
            super().write(points)

    monkeypatch.setattr(sender, "_BACKLOG", 3)
    url = f"sqlite:///{tmp_path}/metrics.db"
    feeder = sender.Sender(sink := Flaky(url, {}), "c", "w")
    for n in range(1, 10):
        feeder.send(NEW_YEAR + n, {"pages": 10 * n})
        wait_for(lambda n=n: feeder.failures >= n)
    sink.down = False
    feeder.send(NEW_YEAR + 10, {"pages": 100})
    wait_for(lambda: len(stored(url)) == 4)
    feeder.close(60)
    assert [point[2:] for point in stored(url)] == [(10, 10), (80, 70), (90, 10), (100, 10)]
    assert caplog.text.count("Metrics cannot be sent") == 1


def test_the_sender_expires_old_points(tmp_path):
    url = f"sqlite:///{tmp_path}/metrics.db"
    with closing(open_sink(url, {})) as sink:
        sink.prepare()
        sink.write([Point(1000, "c", "w", "old", 1, 1)])
    feeder = sender.Sender(open_sink(url, {}), "c", "w", ttl=86400)
    feeder.send(100 * NEW_YEAR, {"new": 1})
    feeder.close(60)
    assert stored(url) == [("c", "new", 1, 1)]
