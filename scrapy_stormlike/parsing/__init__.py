"""From bytes to a `Page`: HTML, sitemaps, feeds and documents."""

from scrapy_stormlike.parsing.page import Page
from scrapy_stormlike.parsing.parser import Parser

__all__ = ["Page", "Parser"]
