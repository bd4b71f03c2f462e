"""A Redis connection with time-outs, and errors that say what to do."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from scrapy_stormlike.errors import ConfigError, StorageError, StormlikeError, Unavailable
from scrapy_stormlike.stores.clients.versions import refuse_older
from scrapy_stormlike.utils.urls import redact

logger = logging.getLogger(__name__)

_DEMOTED = ("read only replica", "READONLY", "MASTERDOWN", "Link with MASTER is down")
_PASSING = ("BUSY", "MISCONF", "NOREPLICAS", "maxmemory", *_DEMOTED)
_REFUSALS = {
    "DB index": "Choose a database number that the server has.",
    "CERTIFICATE_VERIFY_FAILED": "Check ssl_ca_certs in the URL.",
    "protected mode": "Set a password on the server.",
    "cluster": "Redis Cluster is not supported.",
}


class _Client(redis.Redis):
    def parse_response(self, connection: Any, command_name: Any, **options: Any) -> Any:
        try:
            return super().parse_response(connection, command_name, **options)  # type: ignore[no-untyped-call]
        except redis.ResponseError as error:
            # After a failover, only a new connection finds the new primary.
            if any(words in str(error) for words in _DEMOTED):
                connection.disconnect()
            raise


def connect(url: str) -> redis.Redis:
    """A client that connects when first used, and again after an outage."""
    try:
        parts = urlsplit(url)
        # redis-py would quietly use database 0.
        if parts.fragment or not (parts.path.strip("/") or "0").isdecimal():
            raise ValueError
        client: redis.Redis = _Client.from_url(
            url,
            socket_connect_timeout=5,
            socket_timeout=30,
            socket_keepalive=True,
            retry=Retry(NoBackoff(), 0),
            decode_responses=True,
        )
        # Unknown options only show once a connection is made of them.
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)
    except (TypeError, ValueError, redis.RedisError):
        raise ConfigError(
            f"{redact(url)} is not valid. Use redis://user:password@host:6379/0, with special "
            "characters percent-encoded and only redis-py's options."
        ) from None
    return client


@contextmanager
def translated(label: str) -> Iterator[None]:
    """Raise this package's errors in place of redis-py's."""
    try:
        yield
    except redis.RedisError as error:
        raise _translate(label, error) from error


def _translate(label: str, error: redis.RedisError) -> StormlikeError:
    reason = str(error).partition(" script: ")[0].rstrip(".")
    message = f"{label}: {reason}."
    if isinstance(error, redis.AuthenticationError):
        return ConfigError(f"{message} Check the user and password in the URL.")
    if isinstance(error, redis.exceptions.NoPermissionError):
        return ConfigError(f"{message} Let this user run scripts on the keys stormlike:*.")
    for words, advice in _REFUSALS.items():
        if words in reason:
            return ConfigError(f"{message} {advice}")
    lost = isinstance(error, redis.ConnectionError | redis.TimeoutError)
    if lost or any(words in reason for words in _PASSING):
        return Unavailable(message)
    return StorageError(message)


def check_version(client: redis.Redis, label: str) -> None:
    """Valkey gives the version of Redis that it stands in for."""
    with suppress(redis.ResponseError):
        about: Any = client.info("server")
        refuse_older(label, "Redis", str(about.get("redis_version", "")))


def check_durability(client: redis.Redis, label: str) -> None:
    """Refuse a server that may evict our keys, and warn of one that a crash would set back."""
    found = _configuration(client)
    policy = found.get("maxmemory_policy")
    # The volatile policies evict only keys that expire, and none of ours does. Hosted servers
    # have a limit even where they report none, so the policy alone decides.
    if policy is None:
        logger.warning(
            "%s does not tell its maxmemory-policy. Make sure that it is noeviction.", label
        )
    elif policy.startswith("allkeys"):
        raise ConfigError(
            f"{label} drops keys when its memory is full (maxmemory-policy {policy}), which would "
            "lose URLs unnoticed. Set `maxmemory-policy noeviction`, or name another server in "
            "STORMLIKE_STATUS_URL."
        )
    if not found.get("aof_enabled", True):
        logger.warning(
            "%s has no append-only file, so a crash of the server undoes all since its last "
            "snapshot. Set `appendonly yes`.",
            label,
        )


def _configuration(client: Any) -> dict[str, Any]:
    """As much as the server tells. Most hosted ones have INFO, but not CONFIG."""
    found: dict[str, Any] = {}
    with suppress(redis.ResponseError):
        found = client.info()
    if "maxmemory_policy" not in found:
        with suppress(redis.ResponseError):
            found["maxmemory_policy"] = client.config_get("maxmemory-policy").get(
                "maxmemory-policy"
            )
    return found
