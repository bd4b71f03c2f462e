"""A stored crawl as people and programs see it, with no reactor."""
