import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.sinks.warc.exchanges import Recorder, rebuilt_head, target_uri
from scrapy_stormlike.sinks.warc.records import digest
from scrapy_stormlike.utils.urls.redaction import SECRETS
from tests.sinks.warc.builders import exchange, records


@pytest.mark.parametrize(
    ("came", "stored"),
    [
        (b"content-LENGTH:  5\r\nb: \xe9\r\nA:1\r\n", b"content-LENGTH:  5\r\nb: \xe9\r\nA:1\r\n"),
        (b"Server: x\r\n", b"Server: x\r\n"),
        (b"Content-Length: 9\r\n", b"X-Crawler-Content-Length: 9\r\nContent-Length: 5\r\n"),
        (
            b"transfer-encoding: chunked\r\nContent-Encoding: br\r\n",
            b"X-Crawler-transfer-encoding: chunked\r\nContent-Encoding: br\r\n"
            b"Content-Length: 5\r\n",
        ),
        (b"A: 1\r\nSET-COOKIE: id=1;\r\n path=/\r\nset-cookie: b=2\r\n", b"A: 1\r\n"),
    ],
)
def test_stored_headers_describe_the_stored_body(came, stored):
    _, response = records(body=b"12345", headers=came)
    assert response.head == b"HTTP/1.1 200 Fine\r\n" + stored + b"\r\n"


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 304)])
def test_the_length_of_an_unsent_body_is_kept_and_makes_no_capture(method, status):
    given = exchange(body=b"", status=status, method=method, headers=b"Content-Length: 9\r\n")
    (_, response), capture = Recorder({}).records(given)
    assert (response.fields["WARC-Type"], response.head, capture) == ("response", given.head, None)


LOGIN = {
    "url": "http://ann:hunter2@example.org/in?user=ann&Password=hunter2#top",
    "method": "POST",
    "request_body": b"pin=1234",
    "request_headers": [
        (b"Authorization", b"Basic hunter2"),
        (b"Proxy-Authorization", b"Basic hunter2"),
        (b"X-Api-Key", b"hunter2"),
        (b"X-Door", b"hunter2"),
        (b"Referer", b"http://ann:hunter2@example.org/?pwd=hunter2"),
        (b"Cookie", b"id=1"),
        (b"Accept", b"a\r\nInjected: b"),
    ],
}


def test_secrets_are_left_out():
    (request, response), _ = Recorder({}, ["x-DOOR"]).records(exchange(**LOGIN))
    mask = SECRETS.mask("hunter2")
    assert (request.head + request.body).decode() == (
        f"POST /in?user=ann&Password={mask} HTTP/1.1\r\nContent-Length: 0\r\n"
        f"Referer: http://example.org/?pwd={mask}\r\nAccept: a Injected: b\r\n"
        "Host: example.org\r\n\r\n"
    )
    assert request.fields["WARC-Truncated"] == "unspecified"
    assert response.fields["WARC-Target-URI"] == f"http://example.org/in?user=ann&Password={mask}"


def test_cookies_and_bodies_are_kept_on_request_and_credentials_never():
    settings = {"STORMLIKE_WARC_COOKIES": True, "STORMLIKE_WARC_REQUEST_BODIES": True}
    given = exchange(headers=b"Set-Cookie: id=2\r\n", **LOGIN)
    (request, response), _ = Recorder(settings, ["X-Door"]).records(given)
    assert b"Cookie: id=1\r\n" in request.head and b"Set-Cookie: id=2\r\n" in response.head
    assert b"Content-Length: 8\r\n" in request.head and request.body == b"pin=1234"
    assert b"hunter2" not in request.head


def test_revisits_name_the_original_and_not_each_other():
    recorder = Recorder({})
    (_, first), original = recorder.records(exchange())
    (_, same), after_same = recorder.records(exchange(), original)
    not_modified = exchange(body=b"", status=304, headers=b'ETag: "1"\r\n')
    (_, empty, beside), after_304 = recorder.records(not_modified, after_same)
    assert original == after_same == after_304
    for revisit, profile in [(same, "identical-payload-digest"), (empty, "server-not-modified")]:
        assert revisit.fields["WARC-Type"] == "revisit" and revisit.body == b""
        assert revisit.fields["WARC-Profile"].endswith(f"/warc/1.1/revisit/{profile}")
        assert revisit.fields["WARC-Refers-To"] == first.fields["WARC-Record-ID"]
        assert revisit.fields["WARC-Refers-To-Date"] == first.fields["WARC-Date"]
        assert revisit.fields["WARC-Payload-Digest"] == digest(b"<p>hello</p>")
    assert (same.head, empty.head, beside.body) == (first.head, b"", not_modified.head)


@pytest.mark.parametrize(
    "change", [{"body": b"new"}, {"status": 404}, {"method": "POST"}, {"truncated": "length"}]
)
def test_what_is_no_revisit(change):
    _, original = Recorder({}).records(exchange())
    (_, response), _ = Recorder({}).records(exchange(**change), original)
    assert response.fields["WARC-Type"] == "response" and response.body


def test_metadata_record():
    recorder = Recorder({"STORMLIKE_WARC_METADATA_KEYS": "tag,via,absent"})
    metadata = {"tag": ["a", "é\r\nforged: 1"], "via": ["http://u:pw@h/"], "other": ["x"]}
    (_, response, record), _ = recorder.records(exchange(metadata=metadata))
    assert record.body.decode() == "tag: a\r\ntag: é forged: 1\r\nvia: http://u:***@h/\r\n"
    assert record.fields["WARC-Concurrent-To"] == response.fields["WARC-Record-ID"]


def test_a_rebuilt_head_speaks_http_1():
    assert rebuilt_head("h2", 404, [(b"A", b"1")]) == b"HTTP/1.1 404 Not Found\r\nA: 1\r\n\r\n"


@given(st.text(st.characters()))
def test_any_url_gives_one_printable_word(text):
    uri = target_uri("http://example.org/" + text)
    assert all("!" <= character <= "~" for character in uri)
    assert target_uri(uri) == uri
