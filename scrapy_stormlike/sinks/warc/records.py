"""Single WARC 1.1 records, each a gzip member of its own."""

from __future__ import annotations

import os
import re
from base64 import b32encode
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha1
from io import BytesIO
from random import Random
from uuid import UUID

from isal import igzip_lib
from warcio.recordloader import ArcWarcRecord
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

FIELDS_TYPE = "application/warc-fields"
AUXILIARY = "X-Crawler-Auxiliary"
"""A field of our own. It marks what was not fetched as a page, such as a page's script."""

_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


@dataclass(slots=True)
class Record:
    fields: dict[str, str]
    """The WARC header, less the block's length and digest."""
    head: bytes = b""
    """The HTTP start line and headers, where the block has them."""
    body: bytes = b""


def new_id() -> str:
    # `uuid4` makes a system call, at which the event loop would lose the GIL to the writer.
    return f"<urn:uuid:{UUID(int=_random.getrandbits(128), version=4)}>"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def digest(data: bytes) -> str:
    return "sha1:" + b32encode(sha1(data, usedforsecurity=False).digest()).decode()


def field_block(fields: Iterable[tuple[str, str]]) -> bytes:
    """A block of `name: value` lines, in which no value can begin a line of its own."""
    lines = (_CONTROL.sub(" ", f"{name}: {value}") + "\r\n" for name, value in fields)
    return "".join(lines).encode(errors="replace")


def warcinfo(file_name: str, info: dict[str, str]) -> Record:
    fields = {
        "WARC-Type": "warcinfo",
        "WARC-Record-ID": new_id(),
        "WARC-Date": now(),
        "WARC-Filename": file_name,
        "Content-Type": FIELDS_TYPE,
    }
    return Record(fields, body=field_block(info.items()))


class Encoder:
    """Turns records into the bytes of a file."""

    def __init__(self) -> None:
        self._writer = WARCWriter(None, gzip=False, warc_version="1.1")

    def encode(self, record: Record) -> bytes:
        # warcio gets the block whole, since it would rewrite HTTP headers that it has parsed.
        block = record.head + record.body
        fields = [*record.fields.items(), ("WARC-Block-Digest", digest(block))]
        header = StatusAndHeaders("", fields, protocol="WARC/1.1")
        # With this kind it writes a record as given. Otherwise it drops the block of a revisit,
        # and gives metadata a payload digest that FastWARC rejects.
        kind = "warcinfo"
        self._writer.out = plain = BytesIO()
        self._writer.write_record(
            ArcWarcRecord("warc", kind, header, BytesIO(block), None, None, len(block))
        )
        return igzip_lib.compress(plain.getbuffer(), level=2, flag=igzip_lib.COMP_GZIP)
