"""Site shapes that several tests share."""

import threading

from tests.support.web import page


def tree(size, fanout=5, *, link=lambda n: f"/{n}"):
    """Pages /0 to /size-1. Each links to its children and back to /0."""
    pages = {}
    for n in range(size):
        children = range(fanout * n + 1, min(size, fanout * n + fanout + 1))
        pages[f"/{n}"] = page("/0", *map(link, children), title=f"Page {n}", text=f"word{n}")
    return pages


class Gate:
    """A page that does not answer until it is opened."""

    def __init__(self, answer):
        self.answer = answer
        self.reached = threading.Event()
        self._open = threading.Event()

    def __call__(self, hit):
        self.reached.set()
        self._open.wait(120)
        return self.answer

    def wait(self):
        assert self.reached.wait(90), "the page was never asked for"

    def open(self):
        self._open.set()


def follow_spider(*start_urls, name="own"):
    """The source of an own spider that yields each page's URL and follows every link."""
    return f"""
class Own(scrapy.Spider):
    name = {name!r}

    async def start(self):
        for url in {list(start_urls)!r}:
            yield scrapy.Request(url)

    def parse(self, response):
        yield {{"url": response.url}}
        yield from response.follow_all(css="a")
"""
