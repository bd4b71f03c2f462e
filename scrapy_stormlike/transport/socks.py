"""A Twisted endpoint behind a SOCKS5 proxy (RFC 1928 and 1929).

Not socksio, which needs each reply in one piece: it refuses or misreads one that TCP has split.
"""

from __future__ import annotations

from collections.abc import Generator
from ipaddress import ip_address
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.python.failure import Failure

_REPLIES = {
    2: "not allowed by its rules",
    3: "network unreachable",
    4: "host unreachable",
    5: "connection refused",
    6: "timed out",
}


class SocksError(ConnectionError):
    """The SOCKS proxy gave no connection."""


class Target(NamedTuple):
    host: str
    port: int
    login: tuple[bytes, bytes] | None


def _counted(data: bytes) -> bytes:
    if len(data) > 255:
        raise SocksError("a host, user or password is longer than 255 bytes")
    return bytes([len(data)]) + data


def _address(host: str) -> bytes:
    try:
        address = ip_address(host)
    except ValueError:
        return b"\x03" + _counted(host.encode())
    return (b"\x01" if address.version == 4 else b"\x04") + address.packed


def handshake(target: Target) -> Generator[tuple[bytes, int], bytes, None]:
    """Yields what to send and how many bytes to wait for, and is sent those bytes."""
    method = yield (b"\x05\x02\x00\x02" if target.login else b"\x05\x01\x00"), 2
    if method == b"\x05\x02" and target.login:
        verdict = yield b"\x01" + b"".join(map(_counted, target.login)), 2
        if verdict[1]:
            raise SocksError("wrong user or password")
    elif method != b"\x05\x00":
        raise SocksError("it wants a login" if method[0] == 5 else "it is not SOCKS5")
    reply = yield b"\x05\x01\x00" + _address(target.host) + target.port.to_bytes(2), 2
    if reply[1]:
        raise SocksError(_REPLIES.get(reply[1], f"reply {reply[1]}"))
    _, kind, first_byte = yield b"", 3
    yield b"", {1: 3, 4: 15}.get(kind, first_byte) + 2


class _Tunnel(Protocol):
    """Shakes hands, then passes everything on to the protocol that `factory` builds."""

    transport: Any

    def __init__(self, target: Target, factory: Any) -> None:
        self._steps = handshake(target)
        self._factory = factory
        self._buffer = b""
        self._awaited = 0
        self._inner: Any = None
        self.ready: Deferred[Any] = Deferred(lambda _: self.transport.abortConnection())

    def connectionMade(self) -> None:
        greeting, self._awaited = next(self._steps)
        self.transport.write(greeting)

    def dataReceived(self, data: bytes) -> None:
        if self._inner is not None:
            self._inner.dataReceived(data)
            return
        self._buffer += data
        while not self.ready.called and len(self._buffer) >= self._awaited:
            answer, self._buffer = self._buffer[: self._awaited], self._buffer[self._awaited :]
            try:
                message, self._awaited = self._steps.send(answer)
            except SocksError as error:
                self.transport.abortConnection()
                self.ready.errback(error)
            except StopIteration:
                self._inner = self._factory.buildProtocol(self.transport.getPeer())
                self._inner.makeConnection(self.transport)
                self.ready.callback(self._inner)
            else:
                self.transport.write(message)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self._inner is not None:
            self._inner.connectionLost(reason)
        elif not self.ready.called:
            self.ready.errback(SocksError("it closed the connection"))


class SocksEndpoint:
    """The proxy resolves the target's name."""

    def __init__(self, proxy: Any, target: Target) -> None:
        self._proxy = proxy
        self._target = target

    def connect(self, factory: Any) -> Any:
        tunnels = Factory.forProtocol(lambda: _Tunnel(self._target, factory))
        tunnels.noisy = False
        return self._proxy.connect(tunnels).addCallback(lambda tunnel: tunnel.ready)
