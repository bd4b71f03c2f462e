"""Small HTTP and SOCKS5 proxies that reach only the sites they are given."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler, sites, login):
        super().__init__(("127.0.0.1", 0), handler)
        self.hosts = {site.port: site.host for site in sites}
        self.login = login
        self.targets = []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.StreamRequestHandler):
    rbufsize = 0

    def relay(self, host, port, to_site=b"", to_client=b""):
        self.server.targets.append(f"{host}:{port}")
        with socket.create_connection((self.server.hosts[port], port)) as site:
            site.sendall(to_site)
            self.request.sendall(to_client)
            other = {site: self.request, self.request: site}
            with contextlib.suppress(ConnectionError):
                while True:
                    ready = select.select(list(other), [], [])[0][0]
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)


class _Http(_Relay):
    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        lines = list(iter(self.rfile.readline, b"\r\n"))
        login = b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(self.server.login.encode())
        if login not in lines:
            self.request.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
        elif method == "CONNECT":
            host, port = target.split(":")
            self.relay(host, int(port), to_client=b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            url = urlsplit(target)
            lines.remove(login)
            head = f"{method} {url.path} HTTP/1.1\r\nConnection: close\r\n".encode()
            self.relay(url.hostname, url.port, to_site=head + b"".join(lines) + b"\r\n")


class _Socks(_Relay):
    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        self.rfile.read(1)
        if 2 not in self.counted():
            self.request.sendall(b"\x05\xff")
            return
        self.request.sendall(b"\x05\x02")
        self.rfile.read(1)
        if (self.counted() + b":" + self.counted()).decode() != self.server.login:
            self.request.sendall(b"\x01\x01")
            return
        self.request.sendall(b"\x01\x00")
        by_name = self.rfile.read(4)[3] == 3
        host = self.counted().decode() if by_name else socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2))
        self.relay(host, port, to_client=b"\x05\x00\x00\x01" + bytes(6))


def http_proxy(sites, login):
    return _Proxy(_Http, sites, login)


def socks_proxy(sites, login):
    return _Proxy(_Socks, sites, login)
