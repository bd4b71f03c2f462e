"""The HTTP server. It listens on loopback, and answers nothing but GET."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

from scrapy_stormlike.api.dashboard.views import Views
from scrapy_stormlike.errors import ConfigError, StormlikeError

_ADDRESS = "127.0.0.1"
# Any other name may be a site's own, pointed at us. The port may be a tunnel's.
_LOCAL_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.I)
_FILES = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
    "/text.js": ("text.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 32

    def __init__(self, views: Views, port: int) -> None:
        super().__init__((_ADDRESS, port), _Handler)
        self.url = f"http://{_ADDRESS}:{self.server_address[1]}/"
        self.views = {
            f"/api/{view.__name__}": view for view in (views.state, views.search, views.explain)
        }


def listen(views: Views, ports: Iterable[int]) -> Server:
    """A server on the first port that is free."""
    for port in ports:
        try:
            return Server(views, port)
        except OSError as error:
            reason = error.strerror
    raise ConfigError(f"Cannot listen on port {port}: {reason}. Choose another with --port.")


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not _LOCAL_HOST.fullmatch(self.headers.get("Host", "")):
            self._send_json(HTTPStatus.FORBIDDEN, {"error": f"Open {self.server.url} instead."})
        elif path in _FILES:
            name, kind = _FILES[path]
            self._send(HTTPStatus.OK, kind, (files(__package__) / "static" / name).read_bytes())
        elif path not in self.server.views:
            self._send_json(HTTPStatus.NOT_FOUND, {"error": "There is no such page."})
        elif self.headers.get("Sec-Fetch-Site", "none") not in {"none", "same-origin"}:
            self._send_json(HTTPStatus.FORBIDDEN, {"error": "Other sites may not ask."})
        else:
            try:
                self._send_json(HTTPStatus.OK, self.server.views[path](dict(parse_qsl(query))))
            except ConfigError as error:
                self._send_json(HTTPStatus.BAD_REQUEST, {"error": str(error)})
            except StormlikeError as error:
                self._send_json(HTTPStatus.SERVICE_UNAVAILABLE, {"error": str(error)})

    def _send_json(self, status: HTTPStatus, data: Any) -> None:
        self._send(status, "application/json", json.dumps(data).encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """The page asks every few seconds."""
