"""The status store on Redis."""

from scrapy_stormlike.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
