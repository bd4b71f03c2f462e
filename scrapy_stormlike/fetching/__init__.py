"""What a download needs besides Scrapy's downloader: robots.txt, a browser, the journal."""
