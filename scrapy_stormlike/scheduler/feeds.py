"""The scheduler's side of the feeds."""

from scrapy_stormlike.feeds.guard import FeedGuard

__all__ = ["FeedGuard"]
