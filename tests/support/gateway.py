"""A loopback gateway to a real search server, which adds TLS, a login and faults."""

import gzip
import json
import ssl
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import trustme


class Gateway(ThreadingHTTPServer):
    """`fault(request)` may return `(status, body)`, or "drop", in place of `request.forward()`."""

    def __init__(self, url, authorization=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = urlsplit(url)
        self.authorization = authorization
        self.scheme = "http"
        self.fault = lambda request: None
        self.requests = []

    def secure(self, folder, *, mutual=False):
        """Speak TLS. Writes ca.pem and client.pem into `folder`."""
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        client = authority.issue_cert("client.example")
        client.private_key_and_cert_chain_pem.write_to_path(folder / "client.pem")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.configure_trust(context)  # So it sends the authority, as Elasticsearch does.
        if mutual:
            context.verify_mode = ssl.CERT_REQUIRED
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.scheme = "https"
        return self

    def url(self, login=""):
        engine = self.target.scheme.partition("+")[0]
        netloc = f"{login}127.0.0.1:{self.server_port}"
        return self.target._replace(scheme=f"{engine}+{self.scheme}", netloc=netloc).geturl()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        self.sent = self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("content-encoding") == "gzip":
            self.body = gzip.decompress(self.body)
        self.server.requests.append(self)
        if self.server.authorization not in (None, self.headers.get("authorization")):
            answer = 401, {"error": "Unauthorized"}
        else:
            answer = self.server.fault(self) or self.forward()
        if answer != "drop":
            status, body = answer
            is_text = isinstance(body, str)
            data = (body if is_text else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("content-type", "text/html" if is_text else "application/json")
            self.send_header("content-length", len(data))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def forward(self):
        names = ("accept", "content-type")
        headers = {name: self.headers[name] for name in names if name in self.headers}
        connection = HTTPConnection(self.server.target.hostname, self.server.target.port)
        try:
            connection.request(self.command, self.path, self.body, headers)
            response = connection.getresponse()
            data = response.read().decode()
        finally:
            connection.close()
        is_json = "json" in response.headers.get("content-type", "") or data.startswith("{")
        return response.status, json.loads(data) if is_json else data

    def log_message(self, *args):
        pass
