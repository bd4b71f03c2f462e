import gzip

from tests.parsing.helpers import pdf
from tests.parsing.test_language import GERMAN
from tests.parsing.test_sitemaps import rss, urlset
from tests.support.web import page


def test_a_crawl_through_sitemaps_feeds_and_documents(project, web):
    ads = web.site(other=page())
    adverts = [ads.url(f"/{n}") for n in range(1000)]
    sitemap = urlset("<loc>/mapped?a=1&b=2</loc>", *(f"<loc>{url}</loc>" for url in adverts))
    site = web.site(
        {
            "/": page("/map", "/feed", "/good.pdf", "/bad.pdf", "/slow", "/moved", text=GERMAN),
            "/map": gzip.compress(sitemap.encode()),
            "/feed": rss("<link>/fed</link>", *(f"<link>{url}</link>" for url in adverts)),
            "/good.pdf": pdf("words", "Report", "/cited"),
            "/bad.pdf": b"%PDF-1.4 rubbish",
            "/slow": '<meta http-equiv=refresh content="60; url=/later">words',
            "/moved": '<meta http-equiv=refresh content="0; url=/target">words',
        },
        other=page(),
    )
    project.spiders(
        f"""
        class Site(StormSpider):
            name = "site"
            start_urls = ["{site.url()}"]
        """
    )
    project.crawl("site")

    assert ads.hits == []
    items = {item["url"].removeprefix(site.url("")): item for item in project.items()}
    found = {"/mapped?a=1&b=2", "/fed", "/cited", "/later", "/target"}
    assert items.keys() == {"/", "/good.pdf", "/slow"} | found
    assert (items["/"]["lang"], items["/good.pdf"]["title"]) == ("de", "Report")
    rows = project.export()
    statuses = [rows[site.url(path)]["status"] for path in ["/map", "/feed", "/bad.pdf", "/moved"]]
    assert statuses == ["FETCHED", "FETCHED", "ERROR", "REDIRECTION"]
