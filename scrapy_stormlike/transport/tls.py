"""Checking certificates with one shared context.

Twisted's own check reads every root certificate again for each connection.
"""

from __future__ import annotations

import sys
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any

import certifi
from OpenSSL import SSL
from service_identity import CertificateError, VerificationError
from service_identity.cryptography import verify_certificate_hostname, verify_certificate_ip_address
from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from twisted.web.iweb import IPolicyForHTTPS
from zope.interface import implementer

from scrapy_stormlike.fetching.failures import bad_certificate

if TYPE_CHECKING:
    from OpenSSL.crypto import X509
    from scrapy.settings import BaseSettings

_VERSIONS = {
    "TLSv1.0": SSL.TLS1_VERSION,
    "TLSv1.1": SSL.TLS1_1_VERSION,
    "TLSv1.2": SSL.TLS1_2_VERSION,
    "TLSv1.3": SSL.TLS1_3_VERSION,
}
_LEGACY_SERVER_CONNECT = 0x4
_MOST_SESSIONS = 128
_SESSION_LIFETIME = 300.0
_PROBLEMS = {9: "is not valid yet", 10: "has expired", 18: "is self-signed"}


@implementer(IPolicyForHTTPS)
class VerifyingPolicy:
    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings
        self._latest: dict[tuple[bytes, int], _Creator] = {}

    def creatorForNetloc(self, hostname: bytes, port: int) -> _Creator:
        creator = self._latest.pop((hostname, port), None)
        if len(self._latest) >= _MOST_SESSIONS:
            del self._latest[next(iter(self._latest))]
        creator = creator or _Creator(self._context, hostname.decode("ascii"))
        self._latest[hostname, port] = creator
        return creator

    @cached_property
    def _context(self) -> SSL.Context:
        context = SSL.Context(SSL.TLS_CLIENT_METHOD)
        context.set_options(SSL.OP_ALL | SSL.OP_NO_COMPRESSION | _LEGACY_SERVER_CONNECT)
        context.set_min_proto_version(
            _VERSIONS[self._settings.get("DOWNLOAD_TLS_MIN_VERSION") or "TLSv1.2"]
        )
        if newest := self._settings.get("DOWNLOAD_TLS_MAX_VERSION"):
            context.set_max_proto_version(_VERSIONS[newest])
        if ciphers := self._settings.get("DOWNLOADER_CLIENT_TLS_CIPHERS"):
            context.set_cipher_list(ciphers.encode())
        context.set_default_verify_paths()
        if sys.platform != "linux":
            # There, the system keeps its roots where OpenSSL does not look.
            context.load_verify_locations(certifi.where())
        return context


@implementer(IOpenSSLClientConnectionCreator)
class _Creator:
    """One origin's connections. Each resumes the last one's session, which spares a handshake."""

    def __init__(self, context: SSL.Context, host: str) -> None:
        self._context = context
        self._host = host.rstrip(".")
        self._is_address = isIPAddress(host) or isIPv6Address(host)
        self._verified: SSL.Connection | None = None
        self._verified_at = 0.0

    def clientConnectionForTLS(self, tlsProtocol: Any) -> SSL.Connection:
        connection = SSL.Connection(self._context, None)
        connection.set_verify(SSL.VERIFY_PEER, self._verify)
        is_recent = time.monotonic() - self._verified_at < _SESSION_LIFETIME
        if self._verified and is_recent and (session := self._verified.get_session()):
            connection.set_session(session)
        if not self._is_address:
            connection.set_tlsext_host_name(self._host.encode())
        return connection

    def _verify(
        self, connection: SSL.Connection, certificate: X509, error: int, depth: int, ok: int
    ) -> bool:
        if not ok:
            raise self._refusal(_PROBLEMS.get(error, f"is not trusted (OpenSSL code {error})"))
        if depth == 0:
            match = (
                verify_certificate_ip_address if self._is_address else verify_certificate_hostname
            )
            try:
                match(certificate.to_cryptography(), self._host)
            except (CertificateError, VerificationError, ValueError):
                raise self._refusal("is for another host") from None
            self._verified, self._verified_at = connection, time.monotonic()
        return True

    def _refusal(self, problem: str) -> SSL.Error:
        return SSL.Error([("SSL routines", "", bad_certificate(self._host, problem))])
