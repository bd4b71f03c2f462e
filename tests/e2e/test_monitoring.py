import json
import re
import socket
import sqlite3
import subprocess
from contextlib import closing, suppress
from importlib.resources import files
from urllib.parse import urlencode

import pytest

from scrapy_stormlike.sinks.metrics.history import read_history
from scrapy_stormlike.stores import open_store
from tests.support.archives import missing
from tests.support.daemon import MissingProgram, Server, find_program, free_port
from tests.support.monitoring import endless, exporter, get, get_json
from tests.support.project import wait_for
from tests.support.web import Reply, page, redirect

QUICK = {"STORMLIKE_METRICS_INTERVAL": "200ms"}
SERVED = {**QUICK, "STORMLIKE_PROMETHEUS_PORT": 0, "STORMLIKE_CONTINUOUS": True}
STATUS = ".scrapy/stormlike/status.db"
OWN_SPIDER = """
    class Own(scrapy.Spider):
        name = "own"

        async def start(self):
            yield scrapy.Request(self.url)

        def parse(self, response):
            self.crawler.stats.set_value("shop", {"sizes": [3, 4], "name": "x"})
"""


class Prometheus(Server):
    address = "http://127.0.0.1:{port}"

    def __init__(self, targets):
        super().__init__()
        self.targets = [target.removeprefix("http://") for target in targets]

    def install(self):
        job = {"job_name": "crawl", "static_configs": [{"targets": self.targets}]}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (self.folder / "prometheus.yml").write_text(json.dumps(config))

    def command(self):
        address = f"--web.listen-address=127.0.0.1:{self.port}"
        return [
            program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            address,
        ]

    def ready(self):
        with suppress(OSError):
            return get(f"{self.base}/-/ready")[0] == 200

    def values(self, query):
        answer = get_json(f"{self.base}/api/v1/query?{urlencode({'query': query})}")
        assert answer["status"] == "success", (query, answer)
        return [float(series["value"][1]) for series in answer["data"]["result"]]


def program(name):
    try:
        return find_program(name)
    except MissingProgram as error:
        missing(str(error))


def sums(project):
    """Each name's deltas, added up."""
    with closing(sqlite3.connect(project.folder / "metrics.db")) as db:
        return dict(db.execute("SELECT name, sum(delta) FROM stormlike_metrics GROUP BY name"))


def health(url, status):
    return json.loads(wait_for(lambda: (a := get(f"{url}/health"))[0] == status and a)[2])


def test_the_sink_and_the_history_agree_with_what_the_site_saw(project, web):
    site = web.site()
    sitemap = f"<urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'><url><loc>{site.url('/a')}</loc></url></urlset>"
    site.pages |= {
        "/": page("/a", "/hidden", "/dead", "/moved", "/bad.pdf", text="home"),
        "/a": page(text="a"),
        "/hidden": Reply(page(text="hidden"), headers={"X-Robots-Tag": "noindex"}),
        "/moved": redirect("/a"),
        "/bad.pdf": Reply("%PDF-1.4 cut", headers={"Content-Type": "application/pdf"}),
        "/map.xml": Reply(sitemap, headers={"Content-Type": "application/xml"}),
    }
    project.write("seeds.txt", f"{site.url()}\n{site.url('/map.xml')}\tisSitemap=true\n")
    project.command(
        "crawl",
        "seeds.txt",
        STORMLIKE_PRESET="",
        STORMLIKE_METRICS_URL="sqlite:///metrics.db",
        DOWNLOAD_DELAY=0.1,
        **QUICK,
    )
    found = {name.removeprefix("stormlike/"): value for name, value in sums(project).items()}
    expected = {
        "fetch/pages": len(site.paths()),
        "robotstxt/response_count": 1,
        "updates/links": 7,
        "updates/fetcher": 2,
        "updates/parser": 4,
        "updates/sitemap": 1,
        "parsed/html": 3,
        "index/indexed": 2,
        "index/filtered": 1,
        "crawl/urls/FETCHED": 4,
        "crawl/urls/REDIRECTION": 1,
        "crawl/errors.HTTP 404": 1,
        f"crawl/host_urls.{site.host}": 7,
        "crawl/due_urls": 0,
        "health/ok": 1,
    }
    assert {name: found.get(name) for name in expected} == expected
    for name in [
        "fetch/bytes",
        "fetch/queue_ms",
        "sitemaps/time_ms",
        "store/commits",
        "seen/misses",
        "buffer/seen",
        "index/bulks",
    ]:
        assert found[name] > 0, name
    with open_store(f"sqlite:///{project.folder / STATUS}", "bot/stormlike", {}) as store:
        buckets = list(read_history(store).buckets.values())
    assert sum(bucket["pages"] for bucket in buckets) == pytest.approx(7, abs=0.3)
    assert buckets[-1]["FETCHED"] == 4


def test_the_extensions_work_under_scrapys_own_scheduler(project, web):
    site = web.site({"/": page(text="home")})
    project.spiders(OWN_SPIDER)
    ours = ["metrics.Metrics", "prometheus.PrometheusExporter"]
    project.configure(
        ADDONS={}, EXTENSIONS={f"scrapy_stormlike.extensions.{name}": 0 for name in ours}
    )
    settings = {"STORMLIKE_METRICS_URL": "sqlite:///metrics.db", "STORMLIKE_PROMETHEUS_PORT": 0}
    log = project.crawl("own", "-a", f"url={site.url()}", **settings).log
    found = sums(project)
    assert (found["stormlike/fetch/pages"], found["shop.sizes.1"]) == (1, 4)
    assert "Serving http://127.0.0.1:" in log and "ERROR" not in log
    assert not (project.folder / ".scrapy").exists()


def test_a_sink_that_never_answers_holds_nothing_up(project, web):
    site = web.site(other=endless)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"solr+http://me:secret@127.0.0.1:{silent.getsockname()[1]}/solr/metrics"
        settings = {"STORMLIKE_METRICS_URL": url, "STORMLIKE_SERVER_TIMEOUT": "1h", **QUICK}
        log = project.command("crawl", site.url(), DEPTH_LIMIT=5, **settings).log
    assert len(site.paths()) == 16
    assert "The last metrics were not sent" in log and "secret" not in log


def test_a_port_that_is_taken_stops_the_start(project, web):
    site = web.site()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        crawl = project.run(
            "stormlike", "crawl", site.url(), code=1, STORMLIKE_PROMETHEUS_PORT=port
        )
    assert f"STORMLIKE_PROMETHEUS_PORT = {port} is in use" in crawl.log
    assert not site.hits


def test_health_follows_the_site_the_store_and_the_index(project, web):
    site = web.site({"/robots.txt": Reply("", 503)}, other=endless)
    settings = {"STORMLIKE_HEALTH_TIMEOUT": "1s", "STORMLIKE_ROBOTS_ERROR_CACHE_TTL": "1s"}
    settings |= {"DOWNLOAD_DELAY": 0.05, "STORMLIKE_INDEX_URL": "sqlite:///index.db"}
    crawl = project.start("stormlike", "crawl", site.url(), **SERVED, **settings)
    url = exporter(crawl)
    wait_for(
        lambda: (
            "no fetch has succeeded" in (report := health(url, 503))["problem"]
            and report["oldest_due_seconds"]
        )
    )
    del site.pages["/robots.txt"]
    for name in (STATUS, "index.db"):
        assert health(url, 200)["problem"] is None
        with closing(sqlite3.connect(project.folder / name, timeout=60)) as db:
            db.execute("BEGIN IMMEDIATE")
            wait_for(lambda: "status store" in health(url, 503)["problem"])
            assert 'stormlike_health_ok{crawl="bot/stormlike"} 0.0' in get(f"{url}/metrics")[2]
    assert health(url, 200)["healthy"]
    assert [get(url + path, method)[0] for path, method in [("/", "GET"), ("/health", "PUT")]] == [
        404,
        405,
    ]
    assert "Traceback" not in crawl.stop().log


@pytest.mark.servers
def test_every_grafana_query_has_data_in_prometheus(project, web):
    promtool, first = program("promtool"), free_port((0, 1))
    sites = [web.site(other=endless) for _ in range(2)]
    settings = SERVED | {
        "STORMLIKE_PROMETHEUS_PORT": f"{first}-{first + 1}",
        "STORMLIKE_ROBOTS_CACHE_TTL": "1s",
        "STORMLIKE_MAX_HOSTS": 1,
        "DOWNLOAD_DELAY": 0.2,
    }
    workers = [project.start("stormlike", "crawl", site.url(), **settings) for site in sites]
    urls = [exporter(worker) for worker in workers]
    assert sorted(urls) == [f"http://127.0.0.1:{first + n}" for n in (0, 1)]
    board = json.loads((files("scrapy_stormlike") / "data/grafana/dashboard.json").read_text())
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    assert len(queries) >= 12

    with Prometheus(urls) as prometheus:
        wait_for(lambda: prometheus.values("up") == [1, 1])
        metric, label = re.findall(r"\w+", board["templating"]["list"][1]["query"])[1:]
        path = f"api/v1/label/{label}/values?match[]={metric}"
        [crawl] = get_json(f"{prometheus.base}/{path}")["data"]
        waiting = {q.replace("$crawl", crawl).replace("$__rate_interval", "1m") for q in queries}

        def all_have_data():
            waiting.difference_update([q for q in waiting if any(prometheus.values(q))])
            return not waiting

        with suppress(AssertionError):
            wait_for(all_have_data)
        assert not waiting

    text = get(f"{urls[0]}/metrics")[2]
    check = subprocess.run(
        [promtool, "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (check.returncode, check.stderr) == (0, "")
