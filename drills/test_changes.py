"""What changed keeps to flat memory for a million items."""

import json
import re
import time
from collections import Counter
from pathlib import Path

PAGES, EACH = 2000, 500

SPIDER = """
    class Api(scrapy.Spider):
        name = "api"

        async def start(self):
            yield scrapy.Request(f"{self.settings['SITE']}0")

        def parse(self, response, number=0):
            yield from response.json()
            if number + 1 < self.settings.getint("PAGES"):
                yield response.follow(f"/{number + 1}", cb_kwargs={"number": number + 1})
"""


def peak_megabytes(process):
    peak = 0
    while process.running:
        if found := re.search(
            r"VmHWM:\s+(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text()
        ):
            peak = int(found[1]) / 1024
        time.sleep(0.2)
    process.wait()
    return peak


def test_a_million_items(project, web):
    def answer(hit):
        first = int(hit.path[1:]) * EACH
        ids = [n for n in range(first, first + EACH) if not (second_night and n % 100 == 0)]
        prices = {n: 1 + (second_night and n % 100 == 1) for n in ids}
        return json.dumps([{"id": n, "name": f"Item {n}", "price": prices[n]} for n in ids])

    project.spiders(SPIDER)
    project.configure(
        SITE=web.site(other=answer).url(),
        STORMLIKE_ITEM_KEY="id",
        STORMLIKE_CHANGES_FEED="changes.jsonl",
    )
    feed, peaks = project.folder / "changes.jsonl", []
    for pages, second_night in [(PAGES // 10, False), (PAGES, False), (PAGES, True)]:
        feed.unlink(missing_ok=True)
        process = project.start("crawl", "api", PAGES=pages, STORMLIKE_CRAWL=f"c{pages}")
        peaks.append(peak_megabytes(process))
        with feed.open() as lines:
            changes = Counter(json.loads(line)["change"] for line in lines)
        print(f"{pages * EACH:,} items: {peaks[-1]:.0f} MB, {changes}", flush=True)
        some = pages * EACH // 100
        assert changes == ({"changed": some, "gone": some} if second_night else {"new": 100 * some})
    assert max(peaks) < 1.3 * peaks[0]
