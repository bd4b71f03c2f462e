"""What the tests of monitoring share."""

import http.client
import json
import re
from urllib.parse import urlsplit

from tests.support.project import wait_for
from tests.support.web import Reply, page


def get(url, method="GET", **headers):
    """The status, headers and text of an answer, whatever the status."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        connection.request(method, url.split(parts.netloc, 1)[1], headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()
    finally:
        connection.close()


def get_json(url):
    return json.loads(get(url)[2])


def announced(process, pattern):
    """The first group of `pattern`, once the process has printed or logged it."""

    def find():
        assert process.running, process.log[-4000:]
        return re.search(pattern, process.out + process.log)

    return wait_for(find)[1]


def exporter(process):
    return announced(process, r"Serving (http://\S+)/metrics")


def endless(hit):
    """A site with always one more page, a dead link and a page not to index."""
    kind, _, number = hit.path.strip("/").partition("/")
    if kind in {"dead", "robots.txt"}:
        return Reply("missing", 404)
    if kind == "hidden":
        return Reply(page(text="hidden"), headers={"X-Robots-Tag": "noindex"})
    n = int(number or 0) + 1
    return page(f"/page/{n}", f"/dead/{n}", f"/hidden/{n}", title=f"Page {n}", text="words")
