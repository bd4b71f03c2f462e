import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support.project import wait_for
from tests.support.sites import follow_spider, tree
from tests.support.web import Reply, page


def status(project, *args):
    return json.loads(project.command("status", "--json", *args).out)


def test_the_commands_outside_a_project(project, web):
    site = web.site({**tree(4), "/3": Reply(status=500)})
    (project.folder / "scrapy.cfg").unlink()
    assert "No crawl is stored here" in project.command("status", code=1).log
    assert "neither a file nor a URL" in project.command("crawl", "example.org", code=1).log
    injected = project.command(
        "inject", "-", stdin=f"{site.url('/0')}\n{site.url('/0')}\nftp://x\n"
    )
    assert "1 added, 1 known, 1 skipped" in injected.out and "line 3" in injected.log

    summary = project.command("crawl", DOWNLOAD_DELAY=0).out
    assert "Run 1 is complete: 3 fetched, 0 redirected and 1 failed" in summary
    assert site.url("/2") in project.command("search", "word2").out
    assert project.export("--documents")[site.url("/1")]["title"] == "Page 1"
    assert list(project.export()[site.url("/1")]) == ["url", "status", "next_fetch", "metadata"]
    state = status(project)
    assert (state["counts"]["FETCHED"], state["errors"], state["due"]) == (3, {"HTTP 500": 1}, 0)
    assert "1  HTTP 500" in project.command("status").out

    assert "Say which URLs" in project.command("requeue", code=1).log
    assert "1 requeued" in project.command("requeue", "--status", "fetch_error").out
    assert "1 requeued" in project.command("requeue", "--pattern", "/1$").out
    assert "2 requeued" in project.command("requeue", "--host", site.host).out

    assert "[y/N]" in project.command("reset", stdin="\n", code=1).log
    assert "Nothing is stored" in project.command("status", "--crawl", "typo", code=1).log
    assert "4 URLs forgotten" in project.command("reset", stdin="y\n").out
    assert "No crawl is stored here" in project.command("status", code=1).log


def test_inject_reaches_the_projects_only_spider_and_exports_hide_passwords(project, web):
    site = web.site({"/": page()})
    project.spiders(follow_spider())
    with_login = site.url().replace("//", "//user:hunter2@")
    injected = project.command("inject", site.url() + "\tset-header=X-Key=hunter2", with_login)
    assert "bot/own: 1 added, 0 known, 1 skipped" in injected.out
    assert "STORMLIKE_AUTH" in injected.log and "hunter2" not in injected.log
    project.crawl("own")
    assert site.paths() == ["/"]
    assert "hunter2" not in project.command("export").out
    full = project.command("export", "--full", "--crawl", "own")
    assert "hunter2" in full.out and "Warning" in full.log


def test_crawl_shows_progress_on_a_terminal(project, web):
    site = web.site(tree(6))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "scrapy", "stormlike", "crawl", site.url("/0")]
    process = subprocess.Popen(
        [*command, "-s", "DOWNLOAD_DELAY=0.3", "-L", "WARNING"],
        cwd=project.folder,
        stderr=theirs,
        stdout=theirs,
    )
    os.close(theirs)
    screen = ""
    with suppress(OSError):  # That is how a terminal ends.
        while output := os.read(ours, 100_000):
            screen += output.decode()
    os.close(ours)
    assert process.wait() == 0
    assert screen.count("\r\x1b[K0:0") > 1 and " fetched (" in screen
    assert "Run 1 is complete: 6 fetched" in screen


def test_workers_are_supervised(project, web):
    sites = [web.site(tree(400)) for _ in range(4)]
    seeds = [site.url("/0") for site in sites]
    process = project.start("stormlike", "crawl", *seeds, "--workers", 2, DOWNLOAD_DELAY=0.5)

    def pids():
        return {int(worker["name"].split("-")[-2]) for worker in status(project)["workers"]}

    wait_for(lambda: sites[0].hits and [w["hosts"] for w in status(project)["workers"]] == [2, 2])
    assert "The crawl is running" in project.command("reset", "--yes", code=1).log
    victim = min(pids())
    os.kill(victim, signal.SIGKILL)
    wait_for(lambda: len(pids() - {victim}) == 2)
    assert "Run 1 is stopped" in process.stop().out
    assert not pids()
    assert min(gap for site in sites for gap in site.gaps()) >= 0.5
