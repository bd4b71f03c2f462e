"""Telling a page from what a firewall or a broken server shows in its place."""

from __future__ import annotations

import re
from collections.abc import Callable

_HEADERS = ("x-amzn-waf-action", "cf-mitigated", "x-vercel-mitigated")
_LONGEST_UNDER_TITLE = 1500
_LONGEST_NOTICE = 400
_TITLE = re.compile(
    r"just a moment|attention required! \| cloudflare|access denied|request rejected|ddos-guard"
    r"|access to this page has been denied|pardon our interruption|human verification|robot check"
    r"|making sure you.re not a bot|(?:checking|verifying) your browser.*|are you a (?:robot|human)"
    r"|vercel security checkpoint|sucuri website firewall.*|one moment, please|client challenge"
    r"|(?:403 )?forbidden|(?:429 )?too many requests|(?:503 )?service (?:temporarily )?unavailable"
    r"|(?:502 )?bad gateway|(?:500 )?internal server error|database error"
)
_NOTICE = re.compile(
    r"(?:checking|verifying) your browser|checking if the site connection is secure"
    r"|(?:verify|verifying|confirm|prove) (?:that )?you(?: a|.)re (?:a )?(?:human|not a (?:ro)?bot)"
    r"|enable javascript and cookies to continue|enable js and disable any ad blocker"
    r"|incapsula incident id|the requested url was rejected|you have been blocked"
    r"|your (?:request|access|ip(?: address)?) (?:has been|was|is) (?:temporarily )?blocked"
    r"|unusual traffic from your|error establishing a database connection"
    r"|(?:down|unavailable) for (?:scheduled )?maintenance"
)


def has_challenge_header(header: Callable[[str], object]) -> bool:
    return any(map(header, _HEADERS))


def reads_as_challenge(title: str, text: str) -> bool:
    """An article about such pages is longer than they are."""
    if len(text) > _LONGEST_UNDER_TITLE:
        return False
    if _TITLE.fullmatch(title.lower().rstrip(".…!?")):
        return True
    return len(text) <= _LONGEST_NOTICE and bool(_NOTICE.search(text.lower()))
