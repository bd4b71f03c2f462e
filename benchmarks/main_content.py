"""Score main content against labelled pages, and compare its CPU time with that of all text.

The pages are WCXB's (Murrough Foley, CC-BY-4.0). A third of the sites, chosen by a hash of their
name, is held out: do not look at those while changing the extractor. Its product, listing and
collection pages have been read, so only its other kinds are still unseen.
"""

import argparse
import gzip
import json
import re
import sys
import threading
from collections import Counter
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean
from urllib.parse import urlsplit

from benchmarks import harness
from benchmarks.turns import cpu_ms_in_turns
from scrapy_stormlike import StormSpider
from scrapy_stormlike.parsing import Parser


def labelled(folder: Path, *, held_out: bool) -> list[dict]:
    rows = map(json.loads, (folder / "expected.jsonl").read_bytes().splitlines())
    return [
        row | {"body": gzip.decompress((folder / row["file"]).read_bytes())}
        for row in rows
        if (sha256(urlsplit(row["url"]).hostname.encode()).digest()[0] % 3 == 0) == held_out
    ]


def word_f1(found: str, wanted: str) -> float:
    ours, theirs = (Counter(re.findall(r"\w+", text.lower())) for text in (found, wanted))
    total = ours.total() + theirs.total()
    return 2 * (ours & theirs).total() / total if total else 1.0


def score(rows: list[dict], text: str) -> float:
    parser = Parser({"STORMLIKE_TEXT": text})
    return mean(word_f1(parser.parse(r["url"], r["body"]).text, r["main_content"]) for r in rows)


def cpu_ms(rows: list[dict], rounds: int) -> dict[str, float]:
    """For each page of a crawl into a feed. Links are not followed, since they lead outside."""

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            number = self.path[1:]
            body = rows[int(number)]["body"] if number.isdigit() else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        seeds = [f"http://127.0.0.1:{server.server_port}/{n}" for n in range(len(rows))]
        settings = {"STORMLIKE_SEEDS": seeds, "STORMLIKE_FOLLOW_LINKS": False}
        settings |= {"METAREFRESH_ENABLED": False, "SPIDER_MODULES": [__spec__.name]}
        kinds = {text: ("pages", settings | {"STORMLIKE_TEXT": text}) for text in ("page", "main")}
        ms = cpu_ms_in_turns(kinds, rounds)
        server.shutdown()
    return ms


class PagesSpider(StormSpider):
    name = "pages"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.main_content", description=__doc__)
    parser.add_argument("folder", type=Path, help="with expected.jsonl and the gzipped pages")
    parser.add_argument("--rounds", type=int, default=5, help="the crawls of each kind")
    args = parser.parse_args()
    tuning, held_out = (labelled(args.folder, held_out=part) for part in (False, True))
    table = harness.Table()
    for name, rows in ("tuning", tuning), ("held-out", held_out):
        work, measured = (
            f"Word F1, {len(rows)} {name} pages",
            f"all text: {score(rows, 'page'):.3f}",
        )
        table.row(work, measured, 100 * score(rows, "main"), least=88, unit="%")
    if args.rounds:
        cpu = cpu_ms(tuning + held_out, args.rounds)
        measured = f"{cpu['main']:.1f} ms against {cpu['page']:.1f} ms a page"
        table.row("CPU against all text", measured, cpu["main"] / cpu["page"], most=1.3)
    sys.exit(not table.all_reached)


if __name__ == "__main__":
    main()
