"""The item pipeline that detects languages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from itemadapter import ItemAdapter
from scrapy.exceptions import NotConfigured

from scrapy_stormlike.document import Document, set_language
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.parsing.language import detect
from scrapy_stormlike.settings import parsing as declared
from scrapy_stormlike.settings.declare import Source

if TYPE_CHECKING:
    from scrapy.crawler import Crawler


class LanguagePipeline:
    """Sets the language of documents, and of other items that have the configured text fields."""

    def __init__(self, settings: Source) -> None:
        if not declared.DETECT_LANGUAGE(settings):
            raise NotConfigured
        self._threshold = declared.LANGUAGE_THRESHOLD(settings)
        self._text_fields = declared.LANGUAGE_TEXT_FIELDS(settings)
        self._field = declared.LANGUAGE_FIELD(settings)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler.settings)

    def process_item(self, item: Any) -> Any:
        if isinstance(item, Document):
            set_language(item, self._threshold)
        elif self._text_fields and ItemAdapter.is_item(item):
            self._process_own(ItemAdapter(item))
        return item

    def _process_own(self, item: ItemAdapter) -> None:
        if item.get(self._field):
            return
        texts = [text for name in self._text_fields for text in _texts(item.get(name))]
        if not (languages := detect(" ".join(texts), self._threshold)):
            return
        try:
            item[self._field] = languages[0] if self._threshold is None else languages
        except KeyError:
            raise ConfigError(
                f"{type(item.item).__name__} has no field {self._field!r} for its language. "
                f"Add it, or name another in {declared.LANGUAGE_FIELD.full_name}."
            ) from None


def _texts(value: object) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [text for text in values if isinstance(text, str)]
