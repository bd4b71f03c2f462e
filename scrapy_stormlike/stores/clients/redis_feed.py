"""A scrapy-redis `start_urls` key, read so that an entry outlives whoever takes it.

Taking moves entries to a sorted set, each with an id in front and scored by the end of its lease.
Those that the spider cannot read move on to a list.
"""

from __future__ import annotations

import uuid
from collections.abc import Collection
from typing import Any, Literal

from redis import ResponseError

_ID_LENGTH = 32

_EXCHANGE = """
local feed, taken, failed = KEYS[1], KEYS[2], KEYS[3]
local kind, count, lease, id = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local id_length = tonumber(ARGV[5])
local last_failed = 7 + tonumber(ARGV[6])
local last_done = last_failed + tonumber(ARGV[7])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
for i = 8, last_done do
  if i <= last_failed and redis.call('ZSCORE', taken, ARGV[i]) then
    redis.call('RPUSH', failed, string.sub(ARGV[i], id_length + 1))
  end
  redis.call('ZREM', taken, ARGV[i])
end
for i = last_done + 1, #ARGV do redis.call('ZADD', taken, 'XX', now + lease, ARGV[i]) end

local size = ({list = 'LLEN', set = 'SCARD', zset = 'ZCARD'})[kind]
local waiting = redis.call(size, feed) + redis.call('ZCARD', taken)
local members = redis.call('ZRANGEBYSCORE', taken, '-inf', now, 'LIMIT', 0, count)
while #members < count do
  local entry
  if kind == 'zset' then entry = redis.call('ZPOPMAX', feed)[1]
  else entry = redis.call(kind == 'set' and 'SPOP' or 'LPOP', feed) end
  if not entry then break end
  members[#members + 1] = id .. string.format('%08d', #members) .. entry
end
for _, member in ipairs(members) do redis.call('ZADD', taken, now + lease, member) end
return {waiting, members}
"""


class RedisFeed:
    def __init__(self, client: Any, key: str, kind: Literal["list", "set", "zset"]) -> None:
        self._client, self._kind = client, kind
        # In a cluster, the braces keep all keys on one node.
        stem = key if "{" in key else f"{{{key}}}"
        self.failed_key = f"{stem}:failed"
        self._keys = (key, f"{stem}:taken", self.failed_key)

    def exchange(
        self,
        *,
        failed: Collection[bytes],
        done: Collection[bytes],
        held: Collection[bytes],
        count: int,
        lease: float,
    ) -> tuple[int, list[bytes]]:
        """Set `failed` aside, remove `done`, renew `held` and take up to `count` more.

        Those whose lease is over are taken first.
        Return how many entries anyone has yet to store, and the new members. This blocks.
        """
        arguments = (self._kind, count, round(lease * 1000), uuid.uuid4().hex[: _ID_LENGTH - 8])
        ours = (_ID_LENGTH, len(failed), len(done), *failed, *done, *held)
        try:
            waiting, members = self._client.execute_command(
                "EVAL", _EXCHANGE, len(self._keys), *self._keys, *arguments, *ours, NEVER_DECODE=[]
            )
        except ResponseError:
            # Only a new connection finds a new primary. A cluster's client, with no pool, follows.
            if pool := getattr(self._client, "connection_pool", None):
                pool.disconnect(inuse_connections=False)
            raise
        return waiting, members

    def entry(self, member: bytes) -> bytes | str:
        """What was pushed, as the client would have given it."""
        entry: bytes | str = self._client.get_encoder().decode(member[_ID_LENGTH:])
        return entry
