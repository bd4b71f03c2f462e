"""Scrapy signals. Connect to them through `crawler.signals`."""

page_changed = object()
"""A page is new, changed or gone. Handlers may be coroutines, and take any of:

- `url`: the fetched URL
- `change`: `"new"`, `"changed"` or `"gone"`
- `items`: the page's items, as they left your pipelines
- `metadata`: the URL's metadata
- `spider`

It is sent after the index has confirmed the page and before the page is done, so a crash may
repeat it but cannot lose it.
"""
