"""A crawl's numbers: taking them, keeping their history, and sending them elsewhere."""
