"""Telling a link that ends the session."""

import re
from urllib.parse import unquote

_VERB = r"(?:log|sign)[-_ ]?(?:me[-_ ]?)?(?:out|off)"
_URL = re.compile(rf"[/:=?&](?:(?:user|do)[-_.]?)?{_VERB}(?:\.\w+)?(?:/?(?:$|[?;])|[&=])", re.I)
_LABEL = re.compile(
    rf"\W*(?:{_VERB}|abmelden|ausloggen|(?:se )?déconne(?:xion|cter)|cerrar sesión|uitloggen"
    r"|выйти|ログアウト|退出登录)(?: \(.*\))?\W*",
    re.I,
)


def is_logout(url: str) -> bool:
    return bool(_URL.search("/" + unquote(url).split("/", 3)[-1]))


def says_logout(label: str) -> bool:
    return len(label) < 200 and bool(_LABEL.fullmatch(" ".join(label.split())))
