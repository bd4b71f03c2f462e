import json

from scrapy.exceptions import DropItem


class Writing:
    def __init__(self, spider):
        self.spider = spider

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.spider)


class Buffering(Writing):
    def open_spider(self):
        self.lines = []

    def process_item(self, item):
        self.lines.append(json.dumps(item) + "\n")
        if len(self.lines) == 5:
            self.close_spider()
        return item

    def close_spider(self):
        with self.spider.output("appended.jsonl").open("a") as file:
            file.writelines(self.lines)
        self.lines.clear()


class Overwriting(Writing):
    """The example in Scrapy's manual."""

    def open_spider(self):
        self.file = self.spider.output("written.jsonl").open("w")

    def process_item(self, item):
        self.file.write(json.dumps(item) + "\n")
        return item

    def close_spider(self):
        self.file.close()


class Deduplicating:
    def __init__(self):
        self.seen = set()

    def process_item(self, item):
        if item["band"] in self.seen:
            raise DropItem("a duplicate")
        self.seen.add(item["band"])
        return item


class WithoutStatus:
    """A file that a killed process stored is "uptodate" to the next one, as in Scrapy."""

    def process_item(self, item):
        for file in item["files"] + item["images"]:
            file.pop("status", None)
        return item
