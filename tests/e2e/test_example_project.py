"""The example project: its demo, its spiders, and both on Scrapyd."""

import json
import re
import runpy
import shutil
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from tests.support.daemon import free_port
from tests.support.data import ROOT
from tests.support.project import Process, wait_for
from tests.support.web import page

EXAMPLE = ROOT / "example_project"


@pytest.fixture
def example(project, tmp_path, monkeypatch):
    """A copy of the example project, driven like any other."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    leftovers = shutil.ignore_patterns(".scrapy", "*.db*", "*.jsonl", "build", "*.egg-info")
    shutil.copytree(EXAMPLE, project.folder, ignore=leftovers, dirs_exist_ok=True)
    shutil.rmtree(project.folder / "bot")
    return project


def python(project, *args, folder=None):
    name = f"process{len(project.processes)}"
    project.processes.append(Process([sys.executable, *args], folder or project.folder, name))
    return project.processes[-1]


def test_the_demo_runs_on_its_own_site_and_again_on_another(example, web):
    out = python(example, "demo.py").wait().out
    assert "11 fetched" in out
    assert out.partition("search telescope")[2].count("http://127.0.0.1") == 3

    site = web.site({"/": page(title="Lighthouses")})
    out = python(example, "demo.py", site.url()).wait().out
    assert site.url() in out.partition("search Lighthouses")[2]


def test_both_spiders_crawl_the_demo_site(example):
    server, url = runpy.run_path(str(EXAMPLE / "demo.py"))["open_site"](0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    seeds = example.folder / "skyguide/conf/seeds.txt"
    seeds.write_text(seeds.read_text().replace("http://127.0.0.1:8765/", url))
    try:
        example.crawl("objects", "-a", f"site={url}")
        assert "no effect" not in example.run("crawl", "guide").log
    finally:
        server.shutdown()
        server.server_close()

    assert len(example.items()) == 6
    moon = {"url": f"{url}objects/moon.html", "name": "The Moon", "kind": "Moon"}
    assert moon | {"distance": "384,000 km"} in example.items()
    documents = example.export("--documents", "--crawl", "guide")
    assert len(documents) == 9 and f"{url}glossary.html" in documents
    saturn = documents[f"{url}objects/saturn.html"]
    assert (saturn["title"], saturn["kind"], saturn["collection"]) == ("Saturn", "Planet", "sky")


class Scrapyd:
    def __init__(self, project, folder):
        self.folder, self.port = folder, free_port()
        folder.mkdir()
        options = f"http_port = {self.port}\npoll_interval = 0.2\nmax_proc = 2\n"
        (folder / "scrapyd.conf").write_text(f"[scrapyd]\nbind_address = 127.0.0.1\n{options}")
        process = python(project, "-m", "scrapyd", folder=folder)
        wait_for(lambda: self._is_up() or not process.running)
        assert process.running, process.log

    def _is_up(self):
        with suppress(ConnectionError):
            return self.call("GET", "daemonstatus")

    def call(self, method, name, **fields):
        form = urlencode({"project": "skyguide", **fields}, doseq=True)
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            if method == "GET":
                connection.request(method, f"/{name}.json?{form}")
            else:
                headers = {"Content-Type": "application/x-www-form-urlencoded"}
                connection.request(method, f"/{name}.json", form, headers)
            answer = json.load(connection.getresponse())
        assert answer["status"] == "ok", answer
        return answer

    def schedule(self, **fields):
        return self.call("POST", "schedule", spider="guide", **fields)["jobid"]

    def log(self, job):
        file = self.folder / "logs/skyguide/guide" / f"{job}.log"
        return file.read_text() if file.exists() else ""

    def finish(self, job):
        wait_for(lambda: self.call("GET", "status", job=job)["currstate"] == "finished")
        return self.log(job)


def test_scrapyd_jobs_are_cancelled_resumed_and_share_a_crawl(example, web, tmp_path):
    pytest.importorskip("scrapyd")
    pytest.importorskip("scrapyd_client")
    scrapyd = Scrapyd(example, tmp_path / "scrapyd")
    config = example.folder / "scrapy.cfg"
    config.write_text(config.read_text().replace(":6800", f":{scrapyd.port}"))
    python(example, "-m", "scrapyd_client.deploy").wait()
    shutil.rmtree(example.folder / "skyguide")

    paths = ["/", *(f"/{number}" for number in range(8))]
    permits = threading.Semaphore(0)

    def serve(hit):
        permits.acquire(timeout=120)
        return page(*paths, "/0?print", title=hit.path)

    sites = [web.site(dict.fromkeys(paths, serve)) for _ in range(2)]
    seeds = ",".join(site.url() for site in sites)

    first = scrapyd.schedule(seeds=seeds)
    permits.release(4)
    wait_for(lambda: sum(len(site.paths()) for site in sites) == 6)
    scrapyd.call("POST", "cancel", job=first)
    wait_for(lambda: "Closing spider (shutdown)" in scrapyd.log(first))
    permits.release(2)
    assert "'finish_reason': 'shutdown'" in scrapyd.finish(first)

    # With one host each, both jobs are at work once both sites have a request waiting.
    jobs = [scrapyd.schedule(seeds=seeds, setting="STORMLIKE_MAX_HOSTS=1") for _ in range(2)]
    wait_for(lambda: sum(len(site.paths()) for site in sites) == 8)
    permits.release(100)
    for log in map(scrapyd.finish, jobs):
        assert re.search("(Resuming|Joining) run 1 of the crawl 'skyguide/guide'", log)
        assert "'finish_reason': 'finished'" in log and "'item_scraped_count'" in log

    for site in sites:
        assert site.counts() == dict.fromkeys(paths, 1)
        assert min(site.gaps()) >= 0.2
        assert site.hits[-1].headers["User-Agent"].startswith("skyguide/1.0")
    status = ["-m", "scrapy", "stormlike", "status", "--crawl", "skyguide/guide", "--json"]
    state = json.loads(python(example, *status, folder=scrapyd.folder).wait().out)
    assert state["counts"]["FETCHED"] == 18
    with closing(sqlite3.connect(scrapyd.folder / "guide.db")) as index:
        titles = index.execute("SELECT title FROM stormlike_documents").fetchall()
    assert sorted(title for (title,) in titles) == sorted(paths * 2)
