"""A read-only page about one crawl."""
