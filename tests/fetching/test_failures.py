import pytest
from twisted.internet import error

from scrapy_stormlike.fetching.failures import cause_of, kind_of
from scrapy_stormlike.transport.socks import SocksError


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (error.DNSLookupError("a.test"), "unknown host"),
        (error.TCPTimedOutError(), "timed out"),
        (SocksError("wrong user or password"), "SocksError: wrong user or password"),
        (
            OSError("[('SSL routines', '', 'certificate verify failed')]"),
            "the certificate is not trusted; set DOWNLOAD_VERIFY_CERTIFICATES=False to accept it",
        ),
    ],
)
def test_causes(failure, cause):
    assert cause_of(failure) == cause


def test_other_errors_are_short_and_show_no_password():
    cause = cause_of(OSError("http://u:hunter2@a.test/" + "x" * 999))
    assert "a.test" in cause and "hunter2" not in cause and len(cause) < 200


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (TimeoutError(), "Socket timeout fetching"),
        (
            OSError("OpenSSL.SSL.Error: [('SSL routines', 'certificate verify failed')]"),
            "Bad certificate",
        ),
        (OSError("OpenSSL.SSL.Error: [('SSL routines', 'wrong version number')]"), "TLS failure"),
        (ConnectionResetError(), "ConnectionResetError"),
    ],
)
def test_kinds(failure, kind):
    assert kind_of(failure) == kind
