"""Errors whose message is meant for the user, and is complete without a traceback."""


class StormlikeError(Exception):
    """The root of this package's errors."""


class ConfigError(StormlikeError):
    """A wrong setting or rule file. The message names it, the value and the fix."""


class Unavailable(StormlikeError):
    """A server is down, busy or out of reach. The same call may work later."""


class StorageError(StormlikeError):
    """Waiting will not help: a full disk, a read-only folder, a newer format."""


class ParseError(StormlikeError):
    """One page could not be read. `source` is the stage, as StormCrawler's `error.source`.

    `cause` is set where other limits, or another installation, could read the page.
    """

    def __init__(self, source: str, message: str, cause: str = "") -> None:
        super().__init__(source, message, cause)
        self.cause = cause
        self.source = source
        self.message = message

    def __str__(self) -> str:
        return f"{self.source}: {self.message}"
