"""What the search servers' clients share: the form of their URLs, TLS, and failures."""

from __future__ import annotations

import logging
import re
import ssl
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from scrapy_stormlike.errors import ConfigError, StorageError, StormlikeError, Unavailable
from scrapy_stormlike.settings.connections import (
    ELASTICSEARCH_CA_FINGERPRINT,
    SERVER_CA_FILE,
    SERVER_CERT_FILE,
    SERVER_KEY_FILE,
    SERVER_VERIFY_TLS,
)
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.utils.urls import redact

_URL = re.compile(
    r"[a-z]+\+(?P<scheme>https?)://(?:(?P<login>.*)@)?(?P<hosts>[^/?#\s]*)"
    r"(?P<path>(?:/[\w.~%-]+)*)/(?P<name>\w[\w.-]*)/?(?:\?(?P<options>[^#]*))?",
    re.ASCII | re.IGNORECASE,
)
_OPTIONS = ("shards", "replicas")
_BUSY = {408, 429, 502, 503, 504}
SHUT = {"cluster_block_exception", "index_closed_exception", "index_create_block_exception"}
"""Elasticsearch's errors for a state that passes, such as a full disk."""


class OutOfReach(Unavailable):
    """No answer came."""


class Rejected(StorageError):
    """The server understood a request, and said no."""

    def __init__(self, message: str, status: int = 400, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        """Elasticsearch's error type."""


@dataclass(frozen=True)
class Endpoint:
    """`engine+scheme://user:password@host,host/path/NAME?shards=2&replicas=1`, taken apart."""

    scheme: str
    nodes: list[tuple[str, int]]
    path: str
    name: str
    options: dict[str, int]
    authorization: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str, *, http_port: int, example: str) -> Endpoint:
        def invalid(reason: str) -> ConfigError:
            return ConfigError(f"{redact(url)[:200]} is not valid ({reason}). Use {example}.")

        if len(url) > 8000 or not (match := _URL.fullmatch(url.strip())):
            raise invalid("it needs http or https, and a name after the host")
        scheme = match["scheme"].lower()
        nodes = []
        for node in filter(None, match["hosts"].split(",")):
            try:
                parts = urlsplit(f"//{node}")
                port = parts.port or (443 if scheme == "https" else http_port)
            except ValueError:
                raise invalid("bad host or port") from None
            if not parts.hostname:
                raise invalid("no host before the port")
            nodes.append((parts.hostname, port))
        options = dict(parse_qsl(match["options"] or "", keep_blank_values=True))
        if not all(k in _OPTIONS and re.fullmatch("[0-9]{1,4}", v) for k, v in options.items()):
            raise invalid("the only options are shards=N and replicas=N")
        authorization = None
        if match["login"]:
            user, _, password = match["login"].partition(":")
            authorization = "Basic " + encode_login(unquote(user), unquote(password))
        numbers = {option: int(value) for option, value in options.items()}
        if numbers.get("shards") == 0:
            raise invalid("shards must be at least 1")
        nodes = list(dict.fromkeys(nodes))
        return cls(scheme, nodes, match["path"], match["name"], numbers, authorization)

    @property
    def origins(self) -> list[str]:
        return [
            f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
            for host, port in self.nodes
        ]


def encode_login(user: str, password: str) -> str:
    return b64encode(f"{user}:{password}".encode()).decode()


def tls_context(settings: Source) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=SERVER_CA_FILE(settings))
    except OSError as error:
        raise ConfigError(f"{SERVER_CA_FILE.full_name} is no PEM certificate: {error}") from None
    if SERVER_CA_FILE(settings):
        # Python 3.13 would refuse the authority that Elasticsearch makes: it has no key usage.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certificate := SERVER_CERT_FILE(settings):
        try:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, SERVER_KEY_FILE(settings), password="")
        except OSError as error:
            raise ConfigError(
                f"{SERVER_CERT_FILE.full_name} and {SERVER_KEY_FILE.full_name} must give a PEM "
                f"certificate and its unencrypted key: {error}"
            ) from None
    if not SERVER_VERIFY_TLS(settings):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def quieten_libraries() -> None:
    """At Scrapy's default level they would log every request, some with its body."""
    levels = {"urllib3": logging.INFO, "botocore": logging.INFO, "elastic_transport": logging.ERROR}
    for name, level in levels.items():
        if (logger := logging.getLogger(name)).level == logging.NOTSET:
            logger.setLevel(level)


def one_line(text: Any) -> str:
    return redact(" ".join(str(text)[:2000].split()))[:400]


def connection_failure(server: str, error: BaseException) -> StormlikeError:
    """What it means that no answer came."""
    reason = one_line(re.sub(r"<[^>]*>:? ?|\w+\(host=[^)]*\): ", "", str(error)))
    if "fingerprint" in reason.lower():
        return ConfigError(
            f"The certificate of {server} is not trusted: {reason.rstrip('.')}. "
            f"Check {ELASTICSEARCH_CA_FINGERPRINT.full_name}."
        )
    if "CERTIFICATE_VERIFY_FAILED" in reason or "doesn't match" in reason:
        return ConfigError(
            f"The certificate of {server} is not trusted: {reason}. "
            f"Check the host name, or set {SERVER_CA_FILE.full_name}."
        )
    if "CERTIFICATE_REQUIRED" in reason or "UNKNOWN_CA" in reason:
        return ConfigError(
            f"{server} wants a client certificate that it trusts. Set {SERVER_CERT_FILE.full_name}."
        )
    if "WRONG_VERSION_NUMBER" in reason or "record layer failure" in reason:
        return ConfigError(f"{server} does not speak TLS. Use +http in its URL.")
    return OutOfReach(f"{server} is out of reach: {reason}")


def http_failure(server: str, status: int, reason: str, kind: str = "") -> StormlikeError:
    """What an error status means."""
    reason = one_line(reason)
    if status == 401:
        return ConfigError(f"{server} refused the login (401). Check the user and password or key.")
    if status == 403 and kind not in SHUT:
        return ConfigError(f"{server} denied access (403): {reason}")
    if status in _BUSY or status >= 500 or kind in SHUT:
        return Unavailable(f"{server} cannot serve now ({status}): {reason}")
    return Rejected(f"{server} refused a request ({status}): {reason}", status, kind)
