"""Where a crawl's output goes: indexes, WARC files, feeds, item changes and metrics."""
