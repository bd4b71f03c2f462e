"""Details in which the add-on must not differ from Scrapy."""

import subprocess
import sys

import pytest

from tests.support.project import ADDON, wait_for
from tests.support.sites import Gate, follow_spider, tree
from tests.support.web import page

both_modes = pytest.mark.parametrize("mode", ["batch", "incremental"])
BREADTH_FIRST = {"DEPTH_PRIORITY": 1, "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue"}


@pytest.mark.parametrize("settings", [{}, BREADTH_FIRST], ids=["default", "breadth-first"])
def test_requests_go_in_scrapys_order(project, web, settings):
    site = web.site(tree(25, 3), other=page())
    project.configure(**settings)
    # Scrapy takes the next request while the last one's callback runs, so this one holds it up.
    project.spiders(
        follow_spider(site.url("/0"), site.url("/a"), site.url("/b"))
        + """
    @classmethod
    def from_crawler(cls, crawler):
        crawler.signals.connect(cls.pause, scrapy.signals.request_reached_downloader)
        return super().from_crawler(crawler)

    @staticmethod
    def pause(spider):
        engine = spider.crawler.engine
        engine.needs_backout = lambda: bool(engine._slot.inprogress)
"""
    )
    project.crawl("own", CONCURRENT_REQUESTS=1)
    ours = site.paths()
    site.hits.clear()
    project.crawl("own", CONCURRENT_REQUESTS=1, ADDONS={})
    assert ours == site.paths() and len(ours) == 27


@both_modes
def test_a_middleware_sees_each_request_once(project, web, mode):
    site = web.site({"/robots.txt": "User-agent: *\nCrawl-delay: 0.05", **tree(20)})
    project.configure(DOWNLOADER_MIDDLEWARES={"bot.spiders.Append": 50}, ROBOTSTXT_OBEY=True)
    project.spiders(
        follow_spider(site.url("/0"))
        + """
class Append:
    def process_request(self, request):
        request.headers.appendlist("X-Seen", "yes")
"""
    )
    project.crawl("own", STORMLIKE_MODE=mode)
    assert [hit.headers.get_all("X-Seen") for hit in site.hits] == [["yes"]] * 21
    assert min(site.gaps()) >= 0.05


@both_modes
@pytest.mark.parametrize(
    "change",
    [
        'request.meta["download_slot"] = request.url',
        "slot = self.downloader._get_slot(request)[1]; slot.delay, slot.concurrency = 0, 8",
    ],
    ids=["slot", "delay"],
)
def test_a_late_middleware_may_choose_the_slot_or_its_limits(project, web, mode, change):
    gate = Gate(page())
    site = web.site(other=gate)
    project.configure(DOWNLOADER_MIDDLEWARES={"bot.spiders.Late": 1000}, STORMLIKE_MODE=mode)
    project.spiders(
        follow_spider(*(site.url(f"/{n}") for n in range(6)))
        + f"""
class Late:
    @classmethod
    def from_crawler(cls, crawler):
        cls.downloader = property(lambda self: crawler.engine.downloader)
        return cls()

    def process_request(self, request):
        {change}
"""
    )
    process = project.start("crawl", "own", DOWNLOAD_DELAY=100, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    wait_for(lambda: len(site.hits) == 6)
    gate.open()
    process.wait()


def test_a_direct_download_keeps_its_own_slot(project, web):
    site = web.site(other=page())
    project.spiders(f"""
        class Own(scrapy.Spider):
            name = "own"
            start_urls = [{site.url()!r}]

            async def parse(self, response):
                request = response.follow("/direct", meta={{"download_slot": "quick"}})
                yield {{"status": (await self.crawler.engine.download_async(request)).status}}
    """)
    project.crawl("own", DOWNLOAD_DELAY=1000, DOWNLOAD_SLOTS={"quick": {"delay": 0}})
    assert project.items() == [{"status": 200}]


def test_a_projects_dupefilter_is_honoured_or_refused(project, web):
    site = web.site(other=page())
    project.configure(DUPEFILTER_CLASS="bot.spiders.ByLanguage", JOBDIR="job")
    project.spiders(f"""
        from scrapy.dupefilters import RFPDupeFilter

        class ByLanguage(RFPDupeFilter):
            def request_seen(self, request):
                return super().request_seen(request.replace(body=request.meta["language"]))

        class Own(scrapy.Spider):
            name = "own"

            async def start(self):
                for language in ["de", "fr", "de", "it"]:
                    yield scrapy.Request({site.url()!r}, meta={{"language": language}})

            def parse(self, response):
                yield {{"language": response.meta["language"]}}
    """)
    for _ in range(2):
        project.run("crawl", "own", "-O", "items.jsonl")
        assert sorted(item["language"] for item in project.items()) == ["de", "fr", "it"]
    log = project.crawl("own", code=1, STORMLIKE_MODE="incremental").log
    assert "DUPEFILTER_CLASS = 'bot.spiders.ByLanguage' would not be used" in log


def test_a_crawler_for_unit_tests_needs_no_spider_name():
    script = f"""
import scrapy
from scrapy.settings import default_settings
from scrapy.utils.reactor import install_reactor
from scrapy.utils.test import get_crawler

if not hasattr(default_settings, "TWISTED_REACTOR_ENABLED"):
    install_reactor(default_settings.TWISTED_REACTOR)
print(get_crawler(scrapy.Spider, {{"ADDONS": {ADDON!r}}}).settings["SCHEDULER"])
"""
    scheduler = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert scheduler.strip() == "scrapy_stormlike.scheduler.Scheduler"
