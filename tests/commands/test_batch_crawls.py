"""The commands, on a crawl in batch mode."""

import json
from urllib.request import urlopen

from tests.support.project import Project, wait_for
from tests.support.sites import follow_spider, tree


def test_they_follow_the_latest_run(project, web, tmp_path_factory):
    site = web.site(tree(3))
    project.spiders(follow_spider(site.url("/0")))
    project.crawl("own")
    dashboard = project.start("stormlike", "dashboard", "--port", 0, "--json")
    address = json.loads(wait_for(lambda: dashboard.out.endswith("}\n") and dashboard.out))["url"]

    def total():
        with urlopen(f"{address}api/state") as answer:
            return json.load(answer)["total"]

    assert total() == 3
    site.pages = tree(5)
    project.crawl("own")
    assert total() == 5
    assert "FETCHED, HTTP 200" in project.command("explain", site.url("/4")).out
    assert "was a batch run" in project.command("requeue", "--all").out
    assert "was a batch run" in project.command("purge").out

    other = Project(tmp_path_factory.mktemp("other"))
    other.command("import", "-", stdin=project.command("export", "--full").out)
    assert len(other.export()) == 5
    assert "5 URLs forgotten" in project.command("reset", "--yes").out
