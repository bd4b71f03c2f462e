"""Keeps the user's secrets out of `StormSpider`'s feeds."""

from __future__ import annotations

from copy import copy
from dataclasses import fields
from typing import Any

from scrapy_stormlike.core.policy.secrets import concealed, without_credentials
from scrapy_stormlike.document import Document
from scrapy_stormlike.utils.urls.redaction import SECRETS


class RedactionPipeline:
    """Belongs last. It hands on a copy, since a document shares its metadata with its URL."""

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, Document):
            return item
        metadata = without_credentials(item.metadata or {})
        if not SECRETS and metadata is item.metadata:
            return item
        item = copy(item)
        item.metadata = metadata
        for field in fields(item):
            setattr(item, field.name, concealed(getattr(item, field.name)))
        return item
