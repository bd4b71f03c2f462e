from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.core.policy import secrets
from scrapy_stormlike.core.policy.addresses import is_local_name, opened_by
from scrapy_stormlike.utils.urls import redact
from scrapy_stormlike.utils.urls.redaction import Secrets


@pytest.mark.parametrize(
    "pair",
    [
        "api_key=x", "apiKey=x", "client_secret=x", "access-token=x", "token=x", "pw=x", "sig=x",
        "PHPSESSID=x", "X-Amz-Signature=x", "user[password]=x", "key=AIzaSyD4k2", "code=a1b2c3d4",
    ],
)  # fmt: skip
def test_the_secrets_of_a_seed(pair):
    assert secrets.in_url(f"https://example.org/?a=1&{pair}") == [tuple(pair.split("="))]


@pytest.mark.parametrize(
    "pair",
    ["key=color", "key=dark-blue", "page_token=a1b2c3d4", "nextToken=a1b2c3d4", "keyword=a1b2c3d4",
     "author=ann", "code=404", "sort_key=created_at2"],
)  # fmt: skip
def test_ordinary_parameters_are_left(pair):
    url = f"https://example.org/?{pair}"
    assert (secrets.in_url(url), redact(url)) == ([], url)


@pytest.mark.parametrize("others", [0, 500])
def test_a_secret_is_found_however_it_is_spelt_and_however_many_there_are(others):
    known = Secrets()
    for number in range(others):
        known.add("token", f"other-{number}-token")
    known.add("api_key", "Zx9%2Fq%2Bw7abc%3D")
    for text in [
        "Zx9/q+w7abc=",
        "Zx9%2fq%2bw7abc%3d",
        "Zx9\\/q+w7abc=",
        "Zx9%252Fq%252Bw7abc%253D",
    ]:
        assert known.conceal(f"u=a%3D{text}&b") == f"u=a%3D{known.mask(text)}&b"


def test_a_secret_that_is_a_word_is_hidden_only_after_its_name():
    known = Secrets()
    known.add("pw", "admin")
    mask = known.mask("admin")
    assert known.conceal("admin ?pw=admin %3Fpw%3Dadmin pw=admins") == (
        f"admin ?pw={mask} %3Fpw%3D{mask} pw=admins"
    )


@given(st.sets(st.text("abZ019-/+ é", min_size=1, max_size=14), min_size=2, max_size=5))
def test_urls_that_differ_stay_different(values):
    known = Secrets()
    urls = [f"https://example.org/?token={quote(value, '')}" for value in sorted(values)]
    for url in urls:
        known.add(*secrets.in_url(url)[0])
    concealed = list(map(known.conceal, urls))
    assert not set(concealed) & set(urls)
    assert list(map(known.reveal, concealed)) == urls


def test_masks_depend_on_the_salt():
    assert Secrets().mask("hunter2") != Secrets().mask("hunter2")


@pytest.mark.parametrize(
    ("seed", "opened"),
    [
        ("http://10.0.0.1/a?b", {"http://10.0.0.1", "https://10.0.0.1"}),
        ("http://Intranet:80", {"http://intranet", "https://intranet"}),
        ("http://10.0.0.1:8080/", {"http://10.0.0.1:8080", "https://10.0.0.1:8080"}),
        ("https://me@[fd00::1]:443/", {"https://[fd00::1]"}),
    ],
)
def test_a_seed_opens_its_origin_and_the_https_form(seed, opened):
    assert opened_by(seed) == opened


def test_names_that_only_a_private_network_has():
    assert all(map(is_local_name, ["wiki", "wiki.", "db.internal", "nas.home.arpa", "a.localhost"]))
    assert not any(map(is_local_name, ["example.org", "local.example.org"]))


@pytest.mark.parametrize("start", ["/v1/api_key/", "/apikey=", "/a/access-token/"])
@pytest.mark.parametrize("key", ["9f8e7d6c5b4a39281706", "3b241101-e2bb-4255-8caf-4136c566a962"])
def test_a_named_key_in_a_path(start, key):
    assert [value for _, value in secrets.in_url(f"https://example.org{start}{key}/a")] == [key]


@pytest.mark.parametrize(
    "path",
    ["/api-key/troubleshooting-in-2024", "/secret/Internationalization", "/doc/9f8e7d6c5b4a392817"],
)
def test_ordinary_paths_are_left(path):
    assert secrets.in_url(f"https://example.org{path}") == []
