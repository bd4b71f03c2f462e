import ssl

import pytest
import trustme

from tests.support.fetching import alone, probe, sent
from tests.support.web import Reply, page, redirect

AUTH = {"auth.AuthMiddleware": 960}
LOGIN = {"user": "u", "password": "hunter2", "headers": {"X-Pin": "hunter2"}}
BASIC = "Basic dTpodW50ZXIy"


def tls():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.2").configure_cert(context)
    return context


def test_credentials_stay_with_their_origin(project, web):
    home = web.site(other="ok")
    other_host, other_port = web.site(other="ok"), web.site(other="ok", host=home.host)
    named = web.site(other="ok", host=home.host)
    secure = web.site(
        {"/down": redirect(home.url("/plain"))}, other="ok", host=home.host, tls=tls()
    )
    home.pages |= {
        "/": redirect("/in"),
        "/host": redirect(other_host.url()),
        "/port": redirect(other_port.url()),
        "/up": redirect(secure.url()),
    }
    auth = {home.host: LOGIN, f"{home.host}:{named.port}": {"headers": {"X-Pin": "named"}}}
    alone(project, AUTH, STORMLIKE_AUTH=auth, LOG_LEVEL="DEBUG")
    urls = [*map(home.url, home.pages), secure.url("/down"), other_port.url(), named.url()]
    results = probe(project, *urls)
    assert sent(home, "Authorization") == [BASIC] * 5 + [None]
    assert sent(home, "X-Pin") == ["hunter2"] * 5 + [None]
    assert sent(secure, "Authorization") == [BASIC] * 2
    assert (sent(named, "X-Pin"), sent(named, "Authorization")) == (["named"], [None])
    for header in ("Authorization", "X-Pin"):
        assert sent(other_host, header) + sent(other_port, header) == [None] * 3
    log = project.processes[-1].log
    assert "add that origin" in log
    assert not any(secret in log + str(results) for secret in ("hunter2", BASIC))


def test_a_link_from_https_to_http_gets_none(project, web):
    secure, by_port = web.site(other="ok", tls=tls()), web.site(other="ok", tls=tls())
    plain = web.site(other="ok", host=secure.host)
    address = f"{by_port.host}:{by_port.port}"
    alone(project, AUTH, STORMLIKE_AUTH={secure.host: LOGIN, address: LOGIN}, RETRY_ENABLED=False)
    # A TLS server cannot record what reaches it in the clear, so the crawler reports that.
    report = """
        from scrapy.core.downloader import Downloader
        enqueue = Downloader._enqueue_request

        def report(self, request):
            print(request.url, "X-Pin" in request.headers)
            return enqueue(self, request)

        Downloader._enqueue_request = report
    """
    probe(project, secure.url(), plain.url(), by_port.url(), f"http://{address}/", prelude=report)
    assert (sent(secure, "X-Pin"), sent(plain, "X-Pin")) == (["hunter2"], [None])
    assert sent(by_port, "X-Pin") == ["hunter2"]
    assert f"http://{address}/ False" in project.processes[-1].out


def test_a_cookie_as_credential_is_sent_beside_the_jars(project, web):
    site = web.site({"/theme": Reply("", headers={"Set-Cookie": ["theme=dark", "b=new"]})})
    alone(project, AUTH, STORMLIKE_AUTH={site.host: {"headers": {"cookie": "a=1;b=2;"}}})
    probe(project, site.url("/theme"), site.url())
    assert [sorted(header.split("; ")) for header in sent(site, "Cookie")] == [
        ["a=1", "b=2"],
        ["a=1", "b=new", "theme=dark"],
    ]


@pytest.mark.parametrize("spider", ["own", "storm"])
def test_only_a_seed_has_them_sent_unencrypted(project, web, spider):
    linked, redirected, named = (web.site(other=page()) for _ in range(3))
    links = page(linked.url(), named.url(), "/away")
    seeded = web.site({"/": links, "/away": redirect(redirected.url())})
    project.spiders(f"""
        class Own(scrapy.Spider):
            name, start_urls = "own", [{seeded.url()!r}]

            def parse(self, response):
                yield from response.follow_all(css="a")

        class Storm(StormSpider):
            name, start_urls = "storm", Own.start_urls
    """)
    project.crawl(
        spider,
        STORMLIKE_AUTH=dict.fromkeys(
            [seeded.host, linked.host, redirected.host, named.url()], LOGIN
        ),
        ROBOTSTXT_OBEY=True,
        STORMLIKE_SCOPE="any",
        STORMLIKE_ALLOW_PRIVATE=True,
    )
    for site, expected in {seeded: BASIC, named: BASIC, linked: None, redirected: None}.items():
        got = {hit.path: hit.headers["Authorization"] for hit in site.hits}
        assert (got["/robots.txt"], got["/"]) == (expected, expected)
