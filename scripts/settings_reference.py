"""Print docs/settings.md from the declarations."""

from scrapy_stormlike.settings import by_topic

INTRODUCTION = """\
# Settings

<!-- Written by `make docs`. Change the declarations in scrapy_stormlike/settings/ instead. -->

Where Scrapy has a setting, that is the setting: `USER_AGENT`, `DOWNLOAD_DELAY`, `DEPTH_LIMIT` and
so on. [Adding it to a project](existing-project.md#what-changes) lists the defaults that the add-on
gives those. Your values always win.

Every setting works through `-s`, where a list or dict is JSON. A duration is seconds, or text such
as `"90s"`, `"2h"`, `"1d"` or `"never"`. A wrong name or value stops start-up."""


def cell(text):
    return text.replace("|", "\\|")


def reference():
    lines = [INTRODUCTION]
    for topic, settings in sorted(
        by_topic().items(), key=lambda t: not t[0].startswith("The crawl")
    ):
        lines += [
            "",
            f"## {topic}",
            "",
            "| Setting | Type | Default | Meaning |",
            "|---|---|---|---|",
        ]
        for setting in settings:
            default = "unset" if setting.default is None else f"`{setting.default!r}`"
            if setting.storm_default is not None:
                default += f"; `{setting.storm_default!r}` for `StormSpider`"
            cells = [f"`{setting.full_name}`", setting.kind.name, default, setting.meaning]
            lines.append("| " + " | ".join(map(cell, cells)) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
