"""How a downloader middleware tells the scheduler why a request was not sent."""

from scrapy.exceptions import IgnoreRequest


class Refused(IgnoreRequest):
    """The request may not be sent. Its URL becomes an ERROR, and its errback is called."""

    def __init__(self, cause: str, message: str = "", *, recheck: bool = True) -> None:
        super().__init__(message or cause)
        self.cause = cause
        self.recheck = recheck


class Postponed(IgnoreRequest):
    """The request must wait for its host. It goes back to its queue, and no errback is called.

    Only our scheduler understands this, so raise it only where `Visit.row` is set.
    """

    def __init__(self, reason: str = "", *, last: bool = False) -> None:
        super().__init__(reason)
        self.last = last


class GivenUp(IgnoreRequest):
    """A download that bypassed the scheduler waits no longer. The page that needs it is undone."""
