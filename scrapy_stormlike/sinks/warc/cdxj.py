"""The CDXJ index, by which replay tools find a URL's records."""

from __future__ import annotations

import json
import re
from string import punctuation
from urllib.parse import quote_from_bytes, unquote_to_bytes

from scrapy_stormlike.sinks.warc.records import Record

_URL = re.compile(r"(\w+)://(\[[^/?]*\]|[^/?:]*)(?::0*(\d*))?([^?]*)\??(.*)", re.S)
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_WWW = re.compile(r"^www\d*\.")
_SAFE = punctuation.translate(dict.fromkeys(b"#%"))
_MOST_UNESCAPES = 10
_PATH_SESSION = re.compile(r"(?<=/)\((?:(?:[a-z]\([0-9a-z]{24}\))+|[0-9a-z]{24})\)/(?=.+\.aspx)")
_QUERY_SESSION = re.compile(
    r"(?:(?:jsessionid|phpsessid|sid)=[0-9a-z]{32}|aspsessionid[a-z]{8}=[a-z]{24}"
    r"|cfid=[^&]+&cftoken=[^&]+)(?:&|$)"
)
_MEDIA_TYPE = re.compile(rb"\ncontent-type[ \t]*:[ \t]*([^;\s]+)", re.I)
_STATUS = re.compile(rb"\S+ +(\d+)")
_NOT_DIGITS = dict.fromkeys(b"-T:")


def surt(uri: str) -> str:
    """The key under which Wayback-style tools look a URL up: `org,example)/path?a=1&b=2`."""
    if not (parts := _URL.match(uri.lower())):
        return uri
    scheme, host, port, path, query = parts.groups()
    key = ",".join(reversed(_WWW.sub("", host.strip("[].")).split(".")))
    if port and port != _DEFAULT_PORTS.get(scheme):
        key += f":{port}"
    segments: list[str] = []
    for segment in _escaped_once(path).split("/")[1:]:
        if segment == ".." and segments:
            segments.pop()
        elif segment != ".":
            segments.append(segment)
    key += ")" + _PATH_SESSION.sub("", "/" + "/".join(filter(None, segments)))
    if query := _QUERY_SESSION.sub("", _escaped_once(query)):
        key += "?" + "&".join(sorted(query.split("&"), key=lambda pair: pair.split("=", 1)))
    return key


def _escaped_once(text: str) -> str:
    if "%" not in text:
        return text
    plain = text.encode()
    for _ in range(_MOST_UNESCAPES):
        plain = unquote_to_bytes(plain)
    return quote_from_bytes(plain, _SAFE).lower()


class Index:
    """The lines for one file, whose records are added in order."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._method = "get"
        self.lines: list[str] = []

    def add(self, record: Record, offset: int, length: int) -> None:
        kind = record.fields["WARC-Type"]
        if kind == "request":
            self._method = record.head.partition(b" ")[0].decode("ascii", "ignore").lower()
        elif kind in ("response", "revisit"):
            self.lines.append(self._line(record, offset, length))

    def _line(self, record: Record, offset: int, length: int) -> str:
        fields = record.fields
        uri = fields["WARC-Target-URI"]
        entry = {"url": uri, "mime": "unk"}
        if fields["WARC-Type"] == "revisit":
            entry["mime"] = "warc/revisit"
        elif media_type := _MEDIA_TYPE.search(record.head):
            entry["mime"] = media_type[1].decode("latin-1")
        if status := _STATUS.match(record.head):
            entry["status"] = status[1].decode()
        entry["digest"] = fields["WARC-Payload-Digest"].removeprefix("sha1:")
        entry |= {"length": str(length), "offset": str(offset), "filename": self._file_name}
        if self._method != "get":
            # As pywb marks them, so that they are not replayed as the page.
            uri += f"{'&' if '?' in uri else '?'}__wb_method={self._method}"
        timestamp = fields["WARC-Date"][:19].translate(_NOT_DIGITS)
        return f"{surt(uri)} {timestamp} {json.dumps(entry)}\n"
