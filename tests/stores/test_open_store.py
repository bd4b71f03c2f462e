import subprocess
import sys

import pytest

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.stores import open_store


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("mongodb://me:s3cret@127.0.0.1/db", "postgresql://"),
        ("me:s3cret@127.0.0.1/db", "STORMLIKE_STATUS_URL"),
        ("http://127.0.0.1:9200/crawl", "elasticsearch+http://"),
        ("status.db", "sqlite:///status.db"),
        ("sqlite://status.db", "sqlite:///relative.db"),
        ("sqlite:///", "names no file"),
        ("sqlite:///:memory:", "names no file"),
        ("postgresql://me:s3cret@127.0.0.1/db?colour=red", "libpq's options"),
        ("postgresql://me:s3cret%zz@127.0.0.1/db", "percent-encoded"),
        ("postgresql://me:a@s3cret@127.0.0.1/db", "percent-encoded"),
        ("postgresql://me:s3cret/a@127.0.0.1/db", "percent-encoded"),
        ("mysql://me:s3cret@127.0.0.1", "/database"),
        ("mysql://me:s3cret@127.0.0.1:port/db", "/database"),
        ("mysql://me:s3cret#@127.0.0.1/db", "percent-encoded"),
        ("mysql://me:s3cret@127.0.0.1/db?colour=red", "ssl_ca"),
        ("mysql://me:s3cret@127.0.0.1/db?ssl_ca=/absent.pem", "TLS file"),
        ("redis://:s3cret@127.0.0.1/crawl", "6379/0"),
        ("redis://:s3cret/@127.0.0.1/0", "percent-encoded"),
        ("redis://:s3cret@127.0.0.1/0?colour=red", "redis-py's options"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, advice):
    with pytest.raises(ConfigError) as caught:
        open_store(url, "crawl", {})
    assert advice in str(caught.value)
    assert "s3cret" not in str(caught.value)
    assert caught.value.__cause__ is None


def test_drivers_load_only_when_chosen_and_a_missing_one_names_its_extra(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["psycopg", "pymysql", "redis", "elastic_transport"]))
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.stores import open_store
open_store(" SQLite:///status.db ", "crawl", {}).close()
for scheme in ["postgres", "mariadb", "rediss", "opensearch+http"]:
    try:
        open_store(scheme + "://me:s3cret@127.0.0.1/0", "crawl", {})
    except ConfigError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    extras = ["postgresql", "mysql", "redis", "elasticsearch"]
    for line, extra in zip(output.splitlines(), extras, strict=True):
        assert f"scrapy-stormlike[{extra}]" in line
    assert "s3cret" not in output
    assert (tmp_path / "status.db").exists()
