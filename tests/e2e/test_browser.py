"""`StormSpider` on pages that only a real Chromium can read."""

import pytest

from tests.support import archives
from tests.support.chromium import chromium, script, scripted  # noqa: F401
from tests.support.web import Reply, page, redirect

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("chromium")]

DELAY = 0.3


def test_what_only_scripts_show_is_indexed_and_followed_by_the_rules(project, web):
    private = web.site(other="secret")
    content = {"text": "narwhal"}
    site = web.site(
        {
            "/robots.txt": Reply("User-agent: *\nDisallow: /forbidden\n"),
            "/app/": lambda hit: (
                Reply("", 304)
                if hit.headers["If-None-Match"]
                else Reply("<body><script src=/app.js></script>", headers={"ETag": '"shell"'})
            ),
            "/app.js": script(f"""
                const unwanted = ['/forbidden/data', '/bounce', '{private.url("/direct")}'];
                Promise.allSettled(unwanted.map(url => fetch(url)))
                  .then(() => fetch('/data')).then(r => r.text())
                  .then(text => document.body.innerHTML = `<p>${{text}}</p>
                    <a href=/found></a><a href=/app/leave></a><a href=/app/escape></a>`)
            """),
            "/data": lambda hit: content["text"],
            "/bounce": redirect(private.url("/bounced")),
            "/found": page(text="walrus"),
            "/app/leave": scripted("location = '/target'"),
            "/app/escape": scripted(f"location = '{private.url('/left')}'"),
            "/target": page(text="beluga"),
        }
    )
    project.spiders("class Site(StormSpider):\n    name = 'site'\n")
    project.configure(
        STORMLIKE_BROWSER_URLS=["/app/"],
        STORMLIKE_BROWSER_EVALUATIONS=["document.links.length"],
        STORMLIKE_INDEX_URL="sqlite:///index.db",
        STORMLIKE_WARC_DIR="warc",
        STORMLIKE_SCOPE="any",
    )
    project.crawl("site", "-a", f"seeds={site.url('/app/')}", DOWNLOAD_DELAY=DELAY)

    def indexed(**settings):
        documents = project.export("--documents", **settings)
        return {url.removeprefix(site.url("")): d["content"] for url, d in documents.items()}

    expected = {"/app/": "narwhal", "/found": "walrus", "/target": "beluga"}
    assert indexed() == expected
    assert project.items()[0]["metadata"]["document.links.length"] == ["3"]
    left = project.export()[site.url("/app/leave")]
    assert (left["status"], left["metadata"]["_redirTo"]) == ("REDIRECTION", [site.url("/target")])
    assert private.hits == [] and "/forbidden/data" not in site.paths()
    assert set(site.counts().values()) == {1} and min(site.gaps()) >= DELAY * 0.9
    archived = {record.uri for record in archives.read(project.folder / "warc", "response")}
    assert archived == {site.url(hit.path) for hit in site.hits}

    content["text"] = expected["/app/"] = "orca"
    project.command("requeue", "--all")
    project.crawl("site", "-a", f"seeds={site.url('/app/')}")
    assert indexed() == expected
    project.command("replay", "warc", STORMLIKE_INDEX_URL="sqlite:///again.db")
    assert indexed(STORMLIKE_INDEX_URL="sqlite:///again.db") == expected
