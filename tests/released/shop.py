"""A site and a project that the last release and today's code both crawl.

Stored URLs must not hold a port, so the site is reached as the proxy for its own name.
"""

from collections import Counter
from threading import Event

from scrapy_stormlike.stores import open_store
from tests.support.web import Reply, page

ROOT = "http://shop.test"
PRODUCTS = [f"/p/{n}" for n in range(8)]
STUCK = PRODUCTS[4]
PAGES = ["/", "/about", "/news"]
CRAWLS = ["finished", "interrupted", "injected", "site", "continuous"]

RECRAWL = {"STORMLIKE_FETCH_INTERVAL": "36500d"}
"""Long enough for what is stored here never to fall due."""

SPIDERS = f"""
import datetime, decimal, os

ROOT = {ROOT!r}


class Finished(scrapy.Spider):
    name = "finished"
    custom_settings = {{"CONCURRENT_REQUESTS": 1, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}}

    async def start(self):
        yield scrapy.Request(ROOT + "/login", self.logged_in)

    def logged_in(self, response):
        for n, path in enumerate({PRODUCTS!r}):
            yield response.follow(
                path,
                self.product,
                priority=-n,
                cb_kwargs={{"price": decimal.Decimal(n) / 4}},
                meta={{"day": datetime.date(2020, 1, n + 1)}},
                headers={{"X-Shelf": str(n)}},
            )

    def product(self, response, price):
        yield {{"url": response.url, "price": str(price), "day": response.meta["day"].day}}


class Interrupted(Finished):
    name = "interrupted"


class Injected(scrapy.Spider):
    name = "injected"

    def parse(self, response):
        yield {{"url": response.url}}


class Site(StormSpider):
    name = "site"
    start_urls = [ROOT + "/"]
    custom_settings = {{"STORMLIKE_INDEX_URL": INDEX_URL, "STORMLIKE_WARC_DIR": "warc"}}


class Continuous(StormSpider):
    name = "continuous"
    start_urls = [ROOT + "/"]
    custom_settings = {{
        "STORMLIKE_CONTINUOUS": True,
        "STORMLIKE_FETCH_INTERVALS": {{"section=news": "1s"}},
    }}
"""


class Shop:
    def __init__(self, web, project, status_url, index_url):
        self.open = Event()
        """While it is clear, `STUCK` does not answer."""
        self.open.set()
        self.site = web.site(other=self._answer)
        self.project, self.status_url, self.index_url = project, status_url, index_url
        proxy = f"os.environ['http_proxy'] = {self.site.url('')!r}\n"
        project.spiders(f"INDEX_URL = {index_url!r}\n{SPIDERS}\n{proxy}")
        project.configure(STORMLIKE_STATUS_URL=status_url)

    def store(self, spider, **options):
        return open_store(self.status_url, f"bot/{spider}", {}, **options)

    def fetched(self):
        paths = (path.removeprefix(ROOT) for path in self.site.paths())
        return Counter(path for path in paths if path != "/robots.txt")

    def _answer(self, hit):
        path = hit.path.removeprefix(ROOT)
        if path == "/login":
            return Reply("welcome", headers={"Set-Cookie": "session=s1; Path=/"})
        if path in PRODUCTS:
            if path == STUCK:
                self.open.wait(60)
            is_known = hit.headers["Cookie"] == "session=s1" and hit.headers["X-Shelf"] == path[-1]
            return page(title=path) if is_known else Reply("log in first", 403)
        if path in PAGES:
            return page(*PAGES, title=path, text=f"All about {path.strip('/') or 'home'}page")
        return Reply("missing", 404)
