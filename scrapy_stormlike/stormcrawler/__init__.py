"""StormCrawler's configuration keys, class names and stored data."""
