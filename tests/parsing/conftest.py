import pytest

from scrapy_stormlike.parsing import Parser


@pytest.fixture(scope="session")
def parse():
    """Parse a body. Upper-case keywords are settings; ours go without their prefix."""
    parsers = {}

    def parse(body, url="http://a.test/dir/page", type=None, meta=None, robots=(), **settings):
        scrapys = ("USER_AGENT", "METAREFRESH")
        settings = {
            k if k.startswith(scrapys) else f"STORMLIKE_{k}": v for k, v in settings.items()
        }
        if repr(settings) not in parsers:
            parsers[repr(settings)] = Parser(settings)
        headers = {"content-type": [type] if type else [], "x-robots-tag": robots}
        body = body.encode() if isinstance(body, str) else body
        return parsers[repr(settings)].parse(url, body, headers, meta)

    yield parse
    for parser in parsers.values():
        parser.close()
