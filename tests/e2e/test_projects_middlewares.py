"""Ways in which real projects step into downloads."""

import json

from tests.support.sites import follow_spider, tree
from tests.support.web import Reply, page

INCREMENTAL = {"STORMLIKE_MODE": "incremental"}


def with_middleware(project, order, spider, source):
    project.configure(DOWNLOADER_MIDDLEWARES={"bot.spiders.Middleware": order})
    project.spiders(spider + source)


def test_a_late_middleware_that_retries_leaves_no_trace(project, web):
    site = web.site(tree(20))
    source = """
class Middleware:
    def process_response(self, request, response):
        if request.meta.get("again"):
            return response
        return request.replace(dont_filter=True, meta=request.meta | {"again": True})
"""
    with_middleware(project, 900, follow_spider(site.url("/0")), source)
    project.crawl("own", CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert len(project.items()) == 20 and set(site.counts().values()) == {2}
    assert not json.loads(project.command("status", "--json").out)["errors"]


def test_retries_leave_room_for_the_login_that_they_lack(project, web):
    site = web.site({"/login": page()})
    site.other = lambda hit: page() if "/login" in site.paths() else Reply(status=401)
    source = """
class Middleware:
    @classmethod
    def from_crawler(cls, crawler):
        cls.crawler = crawler
        return cls()

    def process_response(self, request, response):
        if response.status != 401:
            return response
        self.crawler.engine.crawl(scrapy.Request(response.urljoin("/login"), priority=1000))
        return request.replace(dont_filter=True)
"""
    with_middleware(project, 500, follow_spider(*(site.url(f"/{n}") for n in range(20))), source)
    project.crawl("own")
    assert len(project.items()) == 21


def test_inline_downloads_wait_their_turn_but_not_for_a_paused_host(project, web):
    paused = web.site(other=Reply(status=429, headers={"Retry-After": "3600"}))
    site = web.site(other=page())
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url("/again")!r}, {site.url("/media")!r}]

            async def parse(self, response):
                again = response.url.endswith("/again")
                request = response.request if again else scrapy.Request({paused.url()!r})
                yield {{"status": (await self.crawler.engine.download_async(request)).status}}
    """)
    project.crawl("own", DOWNLOAD_DELAY=0.3, **INCREMENTAL)
    assert project.items() == [{"status": 200}] and len(paused.hits) == 1
    assert min(site.gaps()) >= 0.3
    assert project.export()[site.url("/media")]["status"] == "FETCH_ERROR"


def test_requests_in_memory_keep_their_class_and_priority_and_are_reported_as_skipped(project, web):
    site = web.site(other=page())
    project.configure(CONCURRENT_REQUESTS_PER_DOMAIN=1, DOWNLOAD_DELAY=0.3, **INCREMENTAL)
    project.spiders(f"""
        class Waiting(scrapy.Request):
            def __init__(self, wait=None, *args, **kwargs):
                self.wait = wait
                super().__init__(*args, **kwargs)

        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url()!r}]

            def parse(self, response):
                for n in range(3):
                    yield Waiting(n, response.urljoin(f"/{{n}}"), self.show, priority=n)

            def show(self, response):
                yield {{"wait": response.request.wait}}
    """)
    project.crawl("own")
    assert [item["wait"] for item in project.items()] == [2, 1, 0]
    assert "This run skips 3 URLs" in project.crawl("own").log


def test_a_login_that_cannot_be_sent_stops_the_process(project, web):
    site = web.site({"/robots.txt": Reply(status=500)})
    project.spiders(
        follow_spider(site.url()).replace("(url)", "(url, meta={'stormlike_per_process': 1})")
    )
    log = project.crawl("own", ROBOTSTXT_OBEY=True, code=1, **INCREMENTAL).log
    assert "must go before all else in this process, but its host is paused" in log


def test_a_request_in_memory_does_not_wait_for_a_host_that_was_paused_earlier(project, web):
    site = web.site(other=Reply(status=429, headers={"Retry-After": "3600"}))
    project.spiders(follow_spider(site.url()).replace("(url)", "(url, lambda response: None)"))
    for _ in range(2):
        project.crawl("own", **INCREMENTAL)
    assert len(site.hits) == 1


def test_a_page_that_always_closes_the_spider_lets_the_run_end(project, web):
    site = web.site({"/": page("/old"), "/old": page()})
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url()!r}]

            def parse(self, response):
                if response.url.endswith("/old"):
                    raise scrapy.exceptions.CloseSpider("reached old posts")
                yield from response.follow_all(css="a")
    """)
    for _ in range(3):
        project.crawl("own", JOBDIR="job")
    assert site.paths() == ["/", "/old", "/old", "/", "/old"]
