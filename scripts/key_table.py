"""Rewrite the key-by-key tables of docs/stormcrawler.md: python scripts/key_table.py"""

import re
from collections.abc import Iterator
from pathlib import Path

from scrapy_stormlike.stormcrawler.idle_keys import IDLE
from scrapy_stormlike.stormcrawler.keys import RULES

PAGE = Path(__file__).parents[1] / "docs" / "stormcrawler.md"
MARK = "<!-- scripts/key_table.py writes the rest of this page. -->\n"

_CODE = re.compile(r"\b[A-Z]+(?:_[A-Z]+)+\b|\b[a-z]+(?:\.\w+)+|--[a-z-]+|\bstormlike_")


def _prose(text: str) -> str:
    return _CODE.sub(r"`\g<0>`", text)


def _keys(keys: str) -> str:
    return "<br>".join(f"`{key}`" for key in keys.split())


def _lines() -> Iterator[str]:
    for topic, rules in RULES.items():
        yield f"\n### {topic}\n\n| Keys | Setting | Notes |\n|---|---|---|"
        for rule in rules:
            unset = f"Unset, it is `{rule.unset}`." if rule.unset else ""
            notes = f"{_prose(rule.note)} {unset}".strip()
            yield f"| {_keys(rule.keys)} | `{rule.target}` | {notes} |"
    yield "\n### Keys without effect\n\n| Keys | Why |\n|---|---|"
    yield from (f"| {_keys(row.keys)} | {_prose(row.why)} |" for row in IDLE)


def page() -> str:
    prose = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return prose + MARK + "\n".join(_lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
