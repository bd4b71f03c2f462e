import json

from tests.support.sites import follow_spider, tree
from tests.support.web import Reply, page, redirect


def with_and_without(project, web, spider, *args):
    """The items of a spider, and what the sites were asked, with the add-on and then without."""
    results = []
    for settings in ({}, {"ADDONS": {}}):
        project.crawl(spider, *args, **settings)
        items = sorted(json.dumps(item, sort_keys=True) for item in project.items())
        hits = sorted((h.method, h.path, h.body) for site in web.sites for h in site.hits)
        results.append((items, hits))
        (project.folder / "items.jsonl").unlink()
        for site in web.sites:
            site.hits.clear()
    return results


def test_a_spider_that_uses_much_of_scrapy(project, web):
    def echo(hit):
        names = ["Cookie", "Referer", "X-Own", "Content-Type"]
        return json.dumps({"body": hit.body.decode(), **{n: hit.headers[n] for n in names}})

    def flaky(hit):
        return echo(hit) if site.counts()["/flaky"] > 2 else Reply(status=500)

    other = web.site({"/echo": echo})
    offsite = web.site()
    site = web.site(
        {
            "/": Reply(page(), headers={"Set-Cookie": "session=1"}),
            "/echo": echo,
            "/flaky": flaky,
            "/moved": redirect("/echo?moved", 301),
            "/away": redirect(other.url("/echo")),
            "/see-other": redirect("/echo?seen", 303),
            "/refresh": '<meta http-equiv="refresh" content="0; url=/echo?fresh">',
            "/teapot": Reply("{}", 418),
            "/deep": "{}",
        }
    )
    project.configure(DEPTH_LIMIT=3)
    project.spiders(f"""
        import dataclasses
        from scrapy.http import JsonRequest

        @dataclasses.dataclass
        class Tag:
            name: str

        class Own(scrapy.Spider):
            name = "own"
            allowed_domains = [{site.host!r}, {other.host!r}]
            start_urls = [{site.url()!r}]

            async def start(self):
                yield {{"from": "start"}}
                async for request in super().start():
                    yield request
                for n in (1, 2):
                    yield scrapy.Request({other.url("/echo?n")!r}, self.show, meta={{"n": n}}, dont_filter=True)
                yield scrapy.Request("data:,{{}}", self.show, meta={{"allow_offsite": True}})

            def parse(self, response):
                def follow(path, **kwargs):
                    return response.follow(path, self.show, errback=self.failed, **kwargs)

                for path in ["/flaky", "/moved", "/away", "/refresh", "/missing", {offsite.url()!r}]:
                    yield follow(path)
                yield follow("/echo?b=1&a=%7e|", headers={{"X-Own": "é"}})
                yield follow("/echo?same&a")
                yield follow("/echo?same&a#fragment")
                yield follow("/echo?jar", meta={{"cookiejar": 7}}, cookies={{"own": "2"}})
                yield follow("/echo?kwargs", cb_kwargs={{"tag": Tag("x")}}, meta={{"n": (1, 2)}})
                yield follow("/teapot", meta={{"handle_httpstatus_list": [418]}})
                yield follow("/see-other", method="POST", body="x")
                yield JsonRequest(response.urljoin("/echo"), callback=self.show, data={{"k": [1]}})
                yield response.follow("/echo?lambda", lambda r: self.show(r, Tag("lambda")))
                yield response.follow("/deep", self.deeper)
                yield response.follow("/", self.home)

            def home(self, response):
                yield {{"home": response.meta["depth"]}}

            async def deeper(self, response):
                inline = await self.crawler.engine.download_async(scrapy.Request(response.urljoin("/echo?inline")))
                yield {{"depth": response.meta["depth"], "inline": inline.status}}
                yield response.follow("/deep", self.deeper, dont_filter=True)

            def show(self, response, tag=None):
                keys = ["depth", "n", "redirect_urls", "redirect_reasons", "retry_times"]
                meta = {{key: repr(response.meta.get(key)) for key in keys}}
                yield {{"url": response.url, "echo": response.text, "tag": repr(tag), **meta}}

            def failed(self, failure):
                yield {{"failed": failure.request.url, "why": failure.type.__name__}}
                yield scrapy.Request({site.url("/echo?after")!r}, self.show)
    """)
    ours, stock = with_and_without(project, web, "own")
    assert ours == stock
    assert len(ours[0]) == 22


def test_crawl_spider_and_sitemap_spider(project, web):
    site = web.site(tree(12))
    entries = "".join(f"<url><loc>{site.url(f'/{n}')}</loc></url>" for n in (3, 4))
    xml = {"Content-Type": "application/xml"}
    site.pages["/robots.txt"] = f"Sitemap: {site.url('/map.xml')}"
    site.pages["/map.xml"] = Reply(f"<urlset>{entries}</urlset>", headers=xml)
    project.spiders(f"""
        from scrapy.linkextractors import LinkExtractor
        from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

        class Crawl(CrawlSpider):
            name = "crawl"
            start_urls = [{site.url("/0")!r}]
            rules = [Rule(LinkExtractor(), "item", cb_kwargs={{"k": 1}}, follow=True)]

            def item(self, response, k):
                yield {{"url": response.url, "k": k, "text": response.meta["link_text"]}}

        class Map(SitemapSpider):
            name = "map"
            sitemap_urls = [{site.url("/robots.txt")!r}]
            sitemap_rules = [("/3", "three"), ("", "parse")]

            def three(self, response):
                yield {{"three": response.url}}

            def parse(self, response):
                yield {{"url": response.url}}
    """)
    for spider, count in [("crawl", 12), ("map", 2)]:
        ours, stock = with_and_without(project, web, spider)
        assert ours == stock
        assert len(ours[0]) == count
    assert not any("cannot be stored" in process.log for process in project.processes)


def test_the_projects_fingerprinter_decides_what_is_a_duplicate(project, web):
    site = web.site({"/": page("/a?session=1", "/a?session=2"), "/a": page()})
    project.configure(REQUEST_FINGERPRINTER_CLASS="bot.spiders.ByPath")
    project.spiders(
        follow_spider(site.url())
        + """
class ByPath:
    def fingerprint(self, request):
        return request.url.partition("?")[0].encode()
"""
    )
    project.crawl("own")
    assert site.paths() == ["/", "/a?session=1"]


def test_priority_orders_new_requests_within_a_host(project, web):
    site = web.site(other=page())
    project.configure(CONCURRENT_REQUESTS_PER_DOMAIN=1, DOWNLOAD_DELAY=0.3)
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url()!r}]

            def parse(self, response):
                path = response.url.rpartition("/")[2]
                for priority in {{"": [0, -5, 10**9, 3], "3": [2]}}.get(path, ()):
                    yield response.follow(f"/{{priority}}", priority=priority)
    """)
    project.crawl("own", STORMLIKE_MODE="incremental")
    assert site.paths() == ["/", "/1000000000", "/3", "/2", "/0", "/-5"]


def test_spider_arguments_make_separate_crawls(project, web):
    site = web.site(tree(3))
    project.spiders(follow_spider(site.url("/0")))
    project.configure(STORMLIKE_MODE="incremental")
    project.crawl("own", "-a", "country=de", "-a", "password=hunter2", "-a", "_job=1")
    project.crawl("own", "-a", "country=fr")
    assert site.counts() == {"/0": 2, "/1": 2, "/2": 2}
    project.crawl("own", "-a", "_job=2", "-a", "password=hunter2", "-a", "country=de")
    assert len(site.paths()) == 6
    choices = project.command("status", code=1).log
    assert "bot/own,country=fr" in choices and "bot/own,country=de,password=#" in choices
    assert not any("hunter2" in process.log for process in project.processes)


def test_scrapys_one_off_commands_leave_the_crawl_alone(project, web):
    site = web.site(tree(3))
    project.spiders(follow_spider(site.url("/0")))
    assert "Page 0" in project.run("fetch", site.url("/0")).out
    assert site.url("/1") in project.run("parse", site.url("/0"), "--spider", "own").out
    assert "Page 1" in project.run("shell", site.url("/1"), "-c", "response.text").out
    assert not (project.folder / ".scrapy" / "stormlike").exists()


def test_wrong_settings_stop_the_start(project, web):
    site = web.site()
    project.spiders(follow_spider(site.url()))
    log = project.crawl("own", code=1, STORMLIKE_FETCH_INTERVALL=1, STORMLIKE_LEASE="soon").log
    assert (
        "STORMLIKE_FETCH_INTERVALL is not a setting. Did you mean STORMLIKE_FETCH_INTERVAL" in log
    )
    assert "STORMLIKE_LEASE = 'soon' is not valid. Use a duration" in log
    assert log.count("cannot start") == 1 and "Traceback" not in log
    project.write("filters.json", "{")
    log = project.crawl("own", code=1, STORMLIKE_PARSE_FILTERS="filters.json").log
    assert "filters.json, line 1" in log and "cannot start" in log and "Traceback" not in log
    log = project.crawl("own", code=1, STORMLIKE_STATUS_URL="sqlight:///a.db").log
    assert "cannot start: STORMLIKE_STATUS_URL" in log and "Traceback" not in log
    assert not site.hits


def test_a_projects_own_scheduler_wins_and_is_reported(project, web):
    site = web.site(tree(3))
    project.spiders(follow_spider(site.url("/0")))
    log = project.crawl("own", SCHEDULER="scrapy.core.scheduler.Scheduler").log
    assert "does not survive a kill" in log
    assert len(project.items()) == 3


def test_parsed_pages_are_freed_without_a_garbage_collection(project, web):
    site = web.site(other="<title>kept</title>")
    project.spiders(
        f"""
        import gc, weakref

        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url("/0")!r}]
            pages = weakref.WeakSet()

            def parse(self, response, number=0):
                gc.disable()
                response.xpath("//title")
                self.pages.add(response)
                if number == 0:
                    self.first = response
                if number == 1:
                    self.selector = response.selector
                if number < 30:
                    yield response.follow(f"/{{number + 1}}", cb_kwargs={{"number": number + 1}})
                else:
                    title = self.first.selector.response.xpath("//title/text()").get()
                    url = self.selector.response.url
                    yield {{"alive": len(self.pages), "title": title, "url": url}}
        """
    )
    project.crawl("own", DOWNLOAD_DELAY=0.05)
    [item] = project.items()
    assert item["alive"] < 5 and (item["title"], item["url"]) == ("kept", site.url("/1"))
