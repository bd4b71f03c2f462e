"""Telling a page from what a firewall or a broken server shows in its place."""

from __future__ import annotations

import re
from collections.abc import Callable

from scrapy_stormlike.parsing.page import Page
from scrapy_stormlike.utils.urls import host_of

_HEADERS = ("x-amzn-waf-action", "cf-mitigated", "x-vercel-mitigated")
_LONGEST_UNDER_TITLE = 1500
_LONGEST_NOTICE = 400
_LONGEST_BARE_ERROR = 250
_SMALLEST_MENU = 3
_FIREWALL_TITLE = re.compile(
    r"just a moment|attention required! \| cloudflare|request rejected|ddos-guard"
    r"|access to this page has been denied|pardon our interruption|human verification|robot check"
    r"|making sure you.re not a bot|(?:checking|verifying) your browser.*|are you a (?:robot|human)"
    r"|vercel security checkpoint|sucuri website firewall.*|one moment, please|client challenge"
)
_ERROR_TITLE = re.compile(
    r"access denied|(?:403 )?forbidden|(?:429 )?too many requests|(?:502 )?bad gateway"
    r"|(?:503 )?service (?:temporarily )?unavailable|(?:500 )?internal server error|database error"
)
_NOTICE = re.compile(
    r"(?:checking|verifying) your browser|checking if the site connection is secure"
    r"|(?:verify|verifying|confirm|prove) (?:that )?you(?: a|.)re (?:a )?(?:human|not a (?:ro)?bot)"
    r"|enable javascript and cookies to continue|enable js and disable any ad blocker"
    r"|incapsula incident id|the requested url was rejected|you have been blocked"
    r"|your (?:request|access|ip(?: address)?) (?:has been|was|is) (?:temporarily )?blocked"
    r"|unusual traffic from your|error establishing a database connection"
    r"|complete the (?:security check|captcha) (?:below )?to (?:access|continue)"
    r"|(?:^|(?:site|server|service|system|we(?: a|.)re|briefly|sorry,) )"
    r"(?:(?:is|currently|temporarily) )*(?:down|unavailable) for (?:scheduled )?maintenance"
)
# Only on the challenges themselves, in whatever language, and not on the pages behind them.
_MARKUP = re.compile(
    rb"Incapsula incident ID|_cf_chl_opt|/orchestrate/chl_page/|captcha-delivery\.com/c\.js"
    rb"|id=.px-captcha|window\.gokuProps|id=.anubis_challenge|/\.well-known/sgcaptcha/"
)


def has_challenge_header(header: Callable[[str], object]) -> bool:
    return any(map(header, _HEADERS))


def _plain(title: str) -> str:
    return title.lower().rstrip(".…!?")


def reads_as_challenge(title: str, text: str, markup: bytes) -> bool:
    """An article about such pages is longer than they are."""
    if len(text) > _LONGEST_UNDER_TITLE:
        return False
    if _FIREWALL_TITLE.fullmatch(_plain(title)) or _ERROR_TITLE.fullmatch(_plain(title)):
        return True
    if len(text) > _LONGEST_NOTICE:
        return False
    if _NOTICE.search(text.lower()):
        return True
    mark = _MARKUP.search(markup)
    return mark is not None and mark[0].decode(errors="replace") not in text


def may_be_real(page: Page) -> bool:
    """Whether a page that reads as a challenge has what those lack: a menu, or more to say."""
    if _ERROR_TITLE.fullmatch(_plain(page.title)) and len(page.text) > _LONGEST_BARE_ERROR:
        return True
    host = host_of(page.url)
    return sum(host_of(link.url) == host for link in page.outlinks) >= _SMALLEST_MENU
