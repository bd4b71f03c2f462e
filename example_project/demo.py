"""Crawl a small site, then show the crawl's status and a search of its pages."""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SITE = Path(__file__).absolute().parent / "site"
PORT = 8765
TYPES_WITH_ADDRESSES = {"/robots.txt": "text/plain", "/sitemap.xml": "application/xml"}
SHORT_VISIT = ["-s", "CLOSESPIDER_PAGECOUNT=25", "-s", "CLOSESPIDER_TIMEOUT=25"]
STORMLIKE = [sys.executable, "-m", "scrapy", "stormlike"]


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path not in TYPES_WITH_ADDRESSES:
            return super().do_GET()
        text = (SITE / self.path[1:]).read_text()
        self.send_response(200)
        self.send_header("Content-Type", TYPES_WITH_ADDRESSES[self.path])
        self.send_header("Content-Length", len(body := self.with_our_port(text).encode()))
        self.end_headers()
        return self.wfile.write(body)

    def with_our_port(self, text):
        return text.replace(f":{PORT}/", f":{self.server.server_port}/")

    def log_message(self, *args):
        pass


def open_site(port):
    server = ThreadingHTTPServer(("127.0.0.1", port), partial(Handler, directory=SITE))
    return server, f"http://127.0.0.1:{server.server_port}/"


def show(folder, *args):
    print(f"\n$ scrapy stormlike {shlex.join(args)}", flush=True)
    if code := subprocess.call([*STORMLIKE, *args], cwd=folder):
        sys.exit(code)


def word_to_find(folder):
    """A word from one of the indexed pages."""
    export = subprocess.run([*STORMLIKE, "export", "--documents"], cwd=folder, capture_output=True)
    for document in map(json.loads, export.stdout.splitlines()):
        if words := re.findall(r"\w+", str(document.get("title") or document.get("content", ""))):
            return max(words[:10], key=len)
    sys.exit("\nNo page was indexed, so there is nothing to search. The status above tells why.")


def demo(url):
    # Outside any project and new each time, so that every run has the whole site before it.
    folder = tempfile.mkdtemp(prefix="stormlike-demo-")
    if url:
        show(folder, "crawl", url, *SHORT_VISIT)
    else:
        server, own_url = open_site(0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        show(folder, "crawl", own_url, "-s", "DOWNLOAD_DELAY=0.2")
    show(folder, "status")
    show(folder, "search", word_to_find(folder) if url else "telescope", "--limit", "3")
    print(f"\nTo look further:\n  cd {shlex.quote(folder)}\n  scrapy stormlike dashboard")


def serve():
    try:
        server, url = open_site(PORT)
    except OSError as error:
        sys.exit(f"Cannot serve on port {PORT}: {error.strerror}. Is the site served already?")
    print(f"Serving the demo site at {url} until Ctrl-C.", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", metavar="URL", help="a site other than the demo site")
    parser.add_argument("--serve", action="store_true", help="only serve the demo site")
    options = parser.parse_args()
    if options.serve:
        serve()
    else:
        demo(options.url)
