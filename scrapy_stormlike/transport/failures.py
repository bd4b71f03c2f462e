"""Why a download failed, in words for people."""

import re

from scrapy_stormlike.urls import redact

_ADVICE = "set DOWNLOAD_VERIFY_CERTIFICATES=False to accept it"
_LONGEST = 160
_CERTIFICATE = re.compile(r"the certificate of \S+ ([^;]+);|certificate verify failed")
# By name, since each version of Scrapy and each download handler has classes of its own.
_BY_NAME = {
    "DNSLookup|CannotResolve": "unknown host",
    "ConnectionRefused": "connection refused",
    "Timeout|TimedOut": "timed out",
}


def bad_certificate(host: str, problem: str) -> str:
    return f"the certificate of {host} {problem}; {_ADVICE}"


def cause_of(error: BaseException) -> str:
    """The common causes in a few words, and others as the error tells them."""
    if match := _CERTIFICATE.search(str(error)):
        return f"the certificate {match[1] or 'is not trusted'}; {_ADVICE}"
    name = type(error).__name__
    for pattern, cause in _BY_NAME.items():
        if re.search(pattern, name):
            return cause
    return redact(f"{name}: {error}")[:_LONGEST]
