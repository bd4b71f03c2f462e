import pytest

from scrapy_stormlike.stores import open_store
from tests.support.servers import params
from tests.support.web import page


@pytest.mark.parametrize("name", params("opensearch", "solr"))
def test_no_url_is_fetched_twice_with_a_slow_refresh(server, name, project, web):
    url = server(name).url()
    open_store(url, "", {}).close()
    if name == "opensearch":  # Solr's configset has this interval.
        path = f"{url.rpartition('/')[2]}_status/_settings"
        server(name).http("PUT", path, {"refresh_interval": "30s"})
    # Each step leads to the other site, and back to pages that are done.
    sites = [web.site(), web.site()]
    paths = [f"/{number}" for number in range(6)]
    for site, other in (sites, reversed(sites)):
        for number, path in enumerate(paths):
            site.pages[path] = page(*map(other.url, paths[: number + 2]))
    project.configure(STORMLIKE_STATUS_URL=url, ROBOTSTXT_OBEY=False)
    seeds = [site.url("/0") for site in sites]

    for worker in [project.start("stormlike", "crawl", *seeds) for _ in range(2)]:
        worker.wait()

    assert [sorted(site.paths()) for site in sites] == [paths, paths]
