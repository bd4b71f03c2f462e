"""Reading rules from where operators keep them: a file, a web server or a search index."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Any
from urllib.parse import unquote, urlsplit

from scrapy_stormlike.errors import ConfigError, StormlikeError, Unavailable
from scrapy_stormlike.filters.base import RuleFile
from scrapy_stormlike.settings import resources
from scrapy_stormlike.settings.connections import SERVER_TIMEOUT
from scrapy_stormlike.settings.declare import Source
from scrapy_stormlike.settings.filters import SEARCH_SCHEMES
from scrapy_stormlike.utils.urls import redact

logger = logging.getLogger(__name__)


class NoSuchRules(ConfigError):
    """The server answers, but does not hold the rules."""


def reload(file: RuleFile[Any], settings: Source) -> bool:
    """Whether the rules changed. This blocks. After a StormlikeError, the old rules stay."""
    try:
        return file.update(read(file.location, settings))
    except NoSuchRules:
        if file.standing_in:
            return False
        raise


def read(location: str, settings: Source) -> str:
    if "://" not in location:
        return resources.read_text(location)
    if location.lower().startswith(SEARCH_SCHEMES):
        return _read_document(location, settings)
    if location.lower().startswith(("http://", "https://")):
        return _download(location, settings)
    raise ConfigError(
        f"Rules cannot be read from {redact(location)}. Use a path, an http(s) URL, or "
        "elasticsearch+http://HOST/INDEX/ID."
    )


def _read_document(url: str, settings: Source) -> str:
    from scrapy_stormlike.stores.clients.elasticsearch import ElasticsearchClient
    from scrapy_stormlike.stores.clients.endpoint import Rejected

    index, _, document_id = url.rpartition("/")
    with closing(ElasticsearchClient(index, settings)) as client:
        try:
            answer = client.request("GET", f"{client.name}/_doc/{document_id}")
        except Rejected as error:
            if error.status != 404:
                raise
            answer = {}
    if "_source" not in answer:
        raise NoSuchRules(f"There is no document {redact(url)}.")
    return json.dumps(answer["_source"], ensure_ascii=False)


def _download(url: str, settings: Source) -> str:
    import urllib3

    from scrapy_stormlike.stores.clients.endpoint import (
        connection_failure,
        encode_login,
        tls_context,
    )

    shown, timeout = redact(url), SERVER_TIMEOUT(settings)
    deadline = time.monotonic() + timeout
    headers = {"User-Agent": str(settings.get("USER_AGENT") or "scrapy-stormlike")}
    retries = urllib3.Retry(None, 0, 0, redirect=5, other=0, respect_retry_after_header=False)
    body = bytearray()
    try:
        parts = urlsplit(url)
        if parts.username is not None:
            login = encode_login(unquote(parts.username), unquote(parts.password or ""))
            headers["Authorization"] = f"Basic {login}"
        # urllib3 logs URLs, so it gets none with a password.
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        with (
            urllib3.PoolManager(ssl_context=tls_context(settings), timeout=timeout) as pool,
            pool.request(
                "GET", bare, headers=headers, retries=retries, preload_content=False
            ) as answer,
        ):
            if answer.status != 200:
                raise Unavailable(f"{shown} answers with HTTP {answer.status}.")
            while chunk := answer.read1(65_536):
                body += chunk
                if len(body) > resources.MAX_SIZE:
                    raise ConfigError(f"{shown} is over the limit of {resources.MAX_SIZE:,} bytes.")
                if time.monotonic() > deadline:
                    raise Unavailable(f"{shown} took longer than {timeout:g} s.")
            if answer.length_remaining:
                raise Unavailable(f"{shown} did not arrive whole.")
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        raise connection_failure(shown, error) from None
    return resources.decode(bytes(body), shown)


def catch_up(files: Iterable[RuleFile[Any]], settings: Source, *, must: bool) -> None:
    """Replace the local rules of StormCrawler's wrappers before the first URL meets them."""
    for file in files:
        if file.standing_in:
            try:
                reload(file, settings)
            except StormlikeError as error:
                if must:
                    raise
                logger.warning("The rules of %s apply for now. %s", redact(file.name), error)
