"""Whom credentials are sent to, and what a private seed opens."""

import ssl

import trustme

from scrapy_stormlike.core.frontier.seeding import SeedHosts
from scrapy_stormlike.model import UrlRecord
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.utils.urls import url_key
from scrapy_stormlike.utils.urls.redaction import SECRETS
from tests.support.fetching import FAKE_DNS, probe, sent, step
from tests.support.web import page, redirect

LOGIN = {"user": "u", "password": "hunter2"}


def tls(authority, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context


def test_credentials_go_only_to_a_server_that_proves_who_it_is(project, web, monkeypatch):
    trusted = trustme.CA()
    monkeypatch.setenv("SSL_CERT_FILE", str(project.write("ca.pem", trusted.cert_pem.bytes())))
    good = web.site(other="ok", tls=tls(trusted, "127.0.0.2"))
    misnamed = web.site(other="ok", tls=tls(trusted, "other.example"))
    unknown = web.site(other="ok", tls=tls(trustme.CA(), "127.0.0.4"))
    project.configure(STORMLIKE_AUTH={good.host: LOGIN, misnamed.host: LOGIN}, RETRY_ENABLED=False)
    with_key = step(unknown.url("/key"), {"protocol.set-header": "X-Api-Key=hunter3"})
    results = probe(project, good.url(), misnamed.url(), unknown.url(), with_key)
    assert [result.get("status") for result in results] == [200, None, 200, None]
    assert "is for another host" in results[1]["error"]
    assert sent(good, "Authorization") == ["Basic dTpodW50ZXIy"]
    assert (misnamed.hits, unknown.paths()) == ([], ["/"])

    probe(project, misnamed.url("/again"), DOWNLOAD_VERIFY_CERTIFICATES=False)
    assert "/again" in misnamed.paths()


def test_a_private_seed_opens_no_other_port(project, web):
    site = web.site(other="ok")
    admin = web.site(other="ok", host=site.host)
    site.pages |= {"/": page("/next", "/bounce", admin.url()), "/bounce": redirect(admin.url("/b"))}
    project.command("crawl", site.url())
    assert (sorted(site.paths()), admin.hits) == (["/", "/bounce", "/next"], [])
    assert project.export()[admin.url()]["status"] == "ERROR"


def test_a_scope_that_was_stored_as_hosts_gets_its_origins_and_secrets_from_the_rows(tmp_path):
    seed, link = "http://10.0.0.1:8080/?api_key=Tz6hb2Nc8v", "http://10.0.0.1:9200/"
    with open_store(f"sqlite:///{tmp_path}/status.db", "old", {}) as store:
        store.add([UrlRecord(url_key(seed), "10.0.0.1", seed, private={"seed": True})])
        store.add([UrlRecord(url_key(link), "10.0.0.1", link)])
        store.put_values({"scope/a": ["10.0.0.1"], "scope": "a"})
        for _ in range(2):
            seeds = SeedHosts()
            seeds.refresh(store)
            assert seeds.hosts == {"10.0.0.1"}
            assert seeds.origins == {"http://10.0.0.1:8080", "https://10.0.0.1:8080"}
            seeds.add(store, [])
            store.delete([url_key(seed)])
    assert "Tz6hb2Nc8v" not in SECRETS.conceal(seed)


def test_a_proxy_is_not_asked_for_a_private_networks_name(project, web):
    proxy = web.site(other="ok")
    project.write("dns.json", "{}")
    project.configure(STORMLIKE_ALLOW_PRIVATE=False, STORMLIKE_PROXIES=[proxy.url("")])
    urls = ["http://seeded/", "http://wiki/", "http://far.example/"]
    results = probe(project, *urls, prelude=FAKE_DNS)
    assert proxy.paths() == [urls[0], urls[2]]
    assert "private network's name" in results[1]["error"]


def test_the_crawl_command_opens_no_console(project, web):
    del project.settings["TELNETCONSOLE_ENABLED"], project.settings["REMOTE_CONTROL_ENABLED"]
    project.configure()
    log = project.command("crawl", web.site(other="ok").url(), LOG_LEVEL="INFO").log
    assert "corestats.CoreStats" in log
    assert "TelnetConsole" not in log and "RemoteControl" not in log
