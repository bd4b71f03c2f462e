import errno

from twisted.internet.error import ConnectBindError, ConnectionRefusedError
from twisted.python.failure import Failure
from twisted.web.client import ResponseFailed

from scrapy_stormlike.utils.exhaustion import shortage


def test_a_shortage_is_found_inside_other_errors():
    outer = ValueError()
    outer.__cause__ = ResponseFailed([Failure(ConnectBindError(errno.EMFILE, "Too many"))])
    assert "ulimit -n" in shortage(outer)
    assert shortage(OSError(errno.ENOMEM, "Cannot allocate")) == "no memory"


def test_what_a_site_or_a_greedy_page_causes_is_no_shortage():
    assert shortage(ConnectionRefusedError(errno.ECONNREFUSED, "Refused")) is None
    assert shortage(MemoryError()) is None
