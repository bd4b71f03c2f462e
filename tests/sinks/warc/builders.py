from scrapy_stormlike.sinks.warc.exchanges import Exchange, Recorder
from scrapy_stormlike.sinks.warc.files import Series


def exchange(url="http://example.org/", body=b"<p>hello</p>", status=200, headers=None, **more):
    if headers is None:
        headers = b"Content-Type: text/html\r\nContent-Length: %d\r\n" % len(body)
    return Exchange(url, status, b"HTTP/1.1 %d Fine\r\n%s\r\n" % (status, headers), body, **more)


def records(*args, **kwargs):
    return Recorder({}).records(exchange(*args, **kwargs))[0]


def series(folder, **settings):
    return Series(folder, {f"STORMLIKE_WARC_{k}": v for k, v in settings.items()}, {"a": "b"})
