import json
import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from scrapy_stormlike.core.frontier.records import Worker, beat, leave
from scrapy_stormlike.sinks.metrics.history import Sample, record
from scrapy_stormlike.stores import open_store
from tests.support.chromium import chromium  # noqa: F401
from tests.support.monitoring import announced, get, get_json
from tests.support.project import Project
from tests.support.web import Reply, Web, page

MARKUP = '<img src=x onerror="window.hacked=1"><b>Storm</b>'


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("board"))) as project, closing(Web()) as web:
        title = MARKUP.replace("<", "&lt;")
        site = web.site(
            {"/": page("/dead", "/b", title=title, text=f"storm {title}"), "/b": page(text="b")}
        )
        large = web.site(other=page(*(f"/{n}" for n in range(9)), text="large"))
        down = web.site({"/robots.txt": Reply("", 503)})
        project.configure(
            STORMLIKE_CRAWL="<i>shop</i>", STORMLIKE_HOST_BUDGET=4, STORMLIKE_PRESET=""
        )
        project.command("crawl", site.url(), large.url(), down.url())
        process = project.start("stormlike", "dashboard", "--port", 0)
        status = f"sqlite:///{project.folder}/.scrapy/stormlike/status.db"
        with open_store(status, "<i>shop</i>", {}) as store:
            url = announced(process, r"is at (http://\S+)")
            yield SimpleNamespace(url=url, site=site, store=store, project=project)
        assert "Traceback" not in process.stop().log


def test_it_answers_only_local_reads(board):
    status, headers, _ = get(board.url)
    assert board.url.startswith("http://127.0.0.1:") and status == 200
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    state = f"{board.url}api/state"
    assert get(state, Host="localhost:9")[0] == 200
    assert {get(state, Host=host)[0] for host in ("a.example", "localhost.a.example", "")} == {403}
    assert get(state, **{"Sec-Fetch-Site": "cross-site"})[0] == 403
    assert get(state, "POST")[0] == 501
    assert get(f"{board.url}../views.py")[0] == 404


def test_the_views_change_nothing_and_explain_bad_input(board):
    before = board.store.list_values(""), list(board.store.scan())
    state = get_json(f"{board.url}api/state?span=nonsense")
    assert (state["counts"]["FETCHED"], state["errors"]["HTTP 404"]) == (6, 1)
    assert sum(b["indexed"] for b in state["history"]["buckets"]) == pytest.approx(6, abs=0.1)
    assert state["oldest_due"] > 0 and state["since_success"] > 0
    assert get_json(f"{board.url}api/search?words=%22%00+OR+*") == {"hits": []}
    status, _, text = get(f"{board.url}api/explain?url=nonsense")
    assert status == 400 and "is not a web URL" in json.loads(text)["error"]
    assert (board.store.list_values(""), list(board.store.scan())) == before


def test_a_port_that_is_taken_is_named(board):
    port = board.url.strip("/").rpartition(":")[2]
    log = board.project.run("stormlike", "dashboard", "--port", port, code=1).log
    assert f"Cannot listen on port {port}" in log


@pytest.mark.browser
def test_the_page_in_chromium(board, chromium):  # noqa: F811
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        tab.set_default_timeout(60_000)
        problems, requests = [], []
        tab.on("pageerror", problems.append)
        tab.on("console", problems.append)
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(board.url)
        expect(tab.locator("h1")).to_have_text("<i>shop</i>")
        expect(tab.locator("#health")).to_have_text("Finished")
        expect(tab.locator("#hosts")).to_contain_text("Capped")
        expect(tab.locator("#hosts")).to_contain_text("Paused: robots.txt unreachable")
        expect(tab.locator("#errors")).to_contain_text("HTTP 404")
        expect(tab.locator("#charts svg")).to_have_count(6)
        pages = tab.locator("#charts .card").first
        expect(pages.locator(".legend").first).to_contain_text("Pages7")
        pages.locator("g:has(.bar)").last.hover()
        expect(pages.locator(".tip")).to_contain_text("robots.txt")

        tab.fill("#question", "storm")
        tab.press("#question", "Enter")
        expect(tab.locator("#answer a")).to_have_text(MARKUP)
        assert tab.locator("#answer img, #answer b").count() == 0
        assert tab.evaluate("window.hacked") is None
        tab.get_by_role("button", name="Explain").click()
        expect(tab.locator("#answer h3")).to_have_text("Indexed.")
        expect(tab.locator("#answer dl")).to_contain_text("it is a seed")

        worker, now = Worker(f"stuck-{os.getpid()}"), board.store.now() / 1000
        beat(board.store, worker, 600_000)
        record(board.store, Sample(worker.name, now - 1, now, {}, problem="Nothing succeeds."))
        tab.get_by_role("button", name="2 h").click()
        expect(tab.locator("#step")).to_contain_text("1 min to a bar")
        expect(tab.locator("#health")).to_have_text("Unhealthy")
        expect(tab.locator("#alerts")).to_contain_text("Nothing succeeds.")
        leave(board.store, worker)

        tab.set_viewport_size({"width": 390, "height": 800})
        expect(tab.locator("#charts svg").first).to_have_attribute("width", "328")
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert not problems
    assert all(url.startswith(board.url) for url in requests)
