"""Runs several spiders in one process, and prints the name of each that ends."""

import sys

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.utils.project import get_project_settings

worker, *names = sys.argv[1:]
settings = get_project_settings()
settings.set("WORKER", worker)
process = AsyncCrawlerProcess(settings)
for name in names:
    process.crawl(name).add_done_callback(lambda _, name=name: print(name, flush=True))
process.start()
