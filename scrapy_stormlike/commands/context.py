"""What a subcommand needs: settings, the chosen crawl, its store, and a way to print.

A subcommand is a module with `add_arguments(parser)` and `run(context, args)`. It reports
failure by raising a `StormlikeError`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.settings import SETTINGS_PRIORITIES, Settings
from scrapy.spiderloader import get_spider_loader

from scrapy_stormlike.addon import configure
from scrapy_stormlike.addon.wiring import suggest
from scrapy_stormlike.commands.relocation import Place
from scrapy_stormlike.core.frontier.records import Profile, live_workers, read_profile
from scrapy_stormlike.core.frontier.runs import latest_rows_name, read_history
from scrapy_stormlike.core.identity import SQLITE, crawl_name, data_folder, status_url
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.crawl import CRAWL
from scrapy_stormlike.settings.indexing import INDEX_URL
from scrapy_stormlike.spider import StormSpider
from scrapy_stormlike.stores import open_store
from scrapy_stormlike.stores.base import PART, Store
from scrapy_stormlike.utils.urls import digest, redact

READY_MADE_NAME = "stormlike"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(line: str = "") -> None:
    """Print for people. Crawled text must not be able to drive their terminal."""
    print(_CONTROL.sub("\ufffd", line).encode(errors="replace").decode())


def on_command_line(settings: Settings, name: str) -> bool:
    return settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]


def quieten(settings: Settings, level: str) -> None:
    """Log little, and not to the project's file, unless the command line says otherwise."""
    for name, value in ("LOG_LEVEL", level), ("LOG_FILE", None):
        if not on_command_line(settings, name):
            settings.set(name, value, "cmdline")


def _is_missing_file(url: str) -> bool:
    """Looking for crawls must not leave an empty database behind."""
    return url.startswith(SQLITE) and not Path(url.removeprefix(SQLITE)).expanduser().exists()


class Context:
    def __init__(self, project: Settings, crawl: str | None, *, as_json: bool) -> None:
        self.project = project
        """The project's settings and `-s`, before any spider or the add-on has had its say."""
        self.as_json = as_json
        self.asked_crawl = crawl or CRAWL(project)

    @cached_property
    def spiders(self) -> dict[str, type[Spider]]:
        loader = get_spider_loader(self.project)
        return {name: loader.load(name) for name in loader.list()}

    def settings_for(self, spider: type[Spider]) -> Settings:
        """The settings that a crawl by `spider` would run with."""
        settings = self.project.copy()
        spider.update_settings(settings)
        configure(settings, spider)
        return settings

    @cached_property
    def _stored(self) -> dict[str, Settings]:
        """The stored crawls, each with settings that lead to its store."""
        found: dict[str, Settings] = {}
        asked = set()
        # A spider may name a store of its own.
        spiders: list[type[Spider]] = [Spider, *self.spiders.values()]
        for spider in spiders:
            settings = self.project.copy()
            spider.update_settings(settings)
            configure(settings, spider, components=False)
            if (url := status_url(settings)) not in asked and not _is_missing_file(url):
                asked.add(url)
                with open_store(url, "", settings) as store:
                    names = (name.partition(PART)[0] for name in store.crawls())
                    found = dict.fromkeys(names, settings) | found
        return found

    @property
    def stored_crawls(self) -> list[str]:
        return list(self._stored)

    def about(self, crawl: str) -> Context:
        """A context for that crawl, which looks at the store afresh."""
        return Context(self.project, crawl, as_json=self.as_json)

    @cached_property
    def _planned(self) -> dict[str, type[Spider]]:
        """The crawls that the project's spiders would make without arguments."""
        planned = {}
        for name, spider in self.spiders.items():
            settings = self.project.copy()
            spider.update_settings(settings)
            planned[crawl_name(settings, name, {})] = spider
        return planned

    @cached_property
    def crawl(self) -> str:
        """The crawl's name: as asked, else the only stored one, else the only spider's."""
        if asked := self.asked_crawl:
            by_spider = {spider.name: name for name, spider in self._planned.items()}
            return asked if asked in self._stored else by_spider.get(asked, asked)
        choices = list(self._stored or self._planned)
        if len(choices) == 1:
            return choices[0]
        if not choices:
            raise ConfigError("No crawl is stored here. Start one, or name one with --crawl.")
        raise ConfigError("Choose a crawl with --crawl:\n  " + "\n  ".join(choices))

    @property
    def ready_made_crawl(self) -> str:
        """The crawl that `scrapy stormlike crawl` makes by default."""
        return crawl_name(self.project, READY_MADE_NAME, {})

    def default_index(self, crawl: str) -> str:
        name = "index.db" if crawl == self.ready_made_crawl else f"index-{digest(crawl)[:8]}.db"
        return f"{SQLITE}{data_folder() / name}"

    def default_to_ready_made(self) -> None:
        """For commands that may come first: with nothing to choose from, mean that crawl."""
        if not (self.asked_crawl or self._stored or self._planned):
            self.asked_crawl = self.ready_made_crawl

    @property
    def index_settings(self) -> Settings:
        """Settings that lead to the index. One that is named outright needs no crawl."""
        is_named = self.project.get("STORMLIKE_INDEX_URL") and not self.asked_crawl
        if is_named and len(self._stored or self._planned) != 1:
            return self.settings_for(StormSpider)
        if not self._stored and not _is_missing_file(self.default_index(self.ready_made_crawl)):
            # What `replay` indexed belongs to no stored crawl.
            settings = self.settings_for(StormSpider)
            suggest(settings, "STORMLIKE_INDEX_URL", self.default_index(self.ready_made_crawl))
            return settings
        return self.settings

    def require_stored(self) -> None:
        """Refuse a crawl that has nothing stored, since that is mostly a mistyped name."""
        if self.crawl not in self._stored:
            others = "".join(f"\n  {name}" for name in self._stored)
            hint = f" The stored crawls are:{others}" if others else ""
            raise ConfigError(f"Nothing is stored for the crawl {self.crawl!r}.{hint}")

    def require_stopped(self) -> None:
        """Refuse a crawl that has a live worker, in any of its runs."""
        names: set[str] = set()
        for name in (self.crawl, *self.parts()):
            with self.read_store(name) as store:
                names.update(worker.name for worker in live_workers(store))
        if names:
            listed = ", ".join(sorted(names))
            raise ConfigError(f"The crawl is running. Stop its workers first: {listed}")

    def require_own_index(self) -> None:
        """Keep a copied folder from changing its original's index, unless `-s` names that."""
        url, name = INDEX_URL(self.settings), INDEX_URL.full_name
        if not url or "://" not in url or on_command_line(self.settings, name):
            return
        if self.place.is_copy and not self.place.holds(url):
            raise ConfigError(
                f"This crawl is a copy of the one in {self.place.origin}, and the index "
                f"{redact(url)} is not its own. Name the index to change with -s {name}=URL."
            )

    def parts(self) -> list[str]:
        """The names under which the store holds the crawl's parts, such as its batch runs."""
        with self.read_store() as store:
            return [name for name in store.crawls() if name.startswith(self.crawl + PART)]

    @cached_property
    def _recorded(self) -> Profile:
        if self.crawl not in self._stored:
            return Profile()
        with self.read_store() as store:
            return read_profile(store)

    @cached_property
    def place(self) -> Place:
        return Place.of(self.store_url, self._recorded.settings)

    @cached_property
    def profile(self) -> Profile:
        """What the crawl's last worker said of itself, with its paths as they are now."""
        if not (recorded := self._recorded).settings:
            return recorded
        return replace(recorded, settings=self.place.relocated(recorded.settings))

    @cached_property
    def spider(self) -> type[Spider]:
        """The crawl's spider, or the nearest kind where the project does not have it."""
        known = self.spiders.get(self.profile.spider) or self._planned.get(self.crawl)
        return known or (StormSpider if self.profile.ready_made else Spider)

    @cached_property
    def settings(self) -> Settings:
        """The crawl's settings. Those that it recorded, such as its index, fill any gaps."""
        settings = self.project.copy()
        self.spider.update_settings(settings)
        settings.setdict(self.profile.settings, "addon")
        configure(settings, self.spider)
        return settings

    @property
    def _store_settings(self) -> Settings:
        return self._stored.get(self.crawl) or self.settings

    @property
    def store_url(self) -> str:
        return status_url(self._store_settings)

    def open_store(self, name: str | None = None) -> Store:
        """The crawl, or the part of it that has this name."""
        return open_store(self.store_url, name or self.crawl, self._store_settings)

    def read_store(self, name: str | None = None) -> Store:
        """The same for looking only, which migrates nothing."""
        return open_store(self.store_url, name or self.crawl, self._store_settings, read_only=True)

    def latest_rows(self) -> str:
        """The name under which the latest run's rows are: a part's, if that was a batch run."""
        with self.read_store() as store:
            return latest_rows_name(store, self.crawl)

    def read_latest(self) -> Store:
        return self.read_store(self.latest_rows())

    def is_batch(self) -> bool:
        """Whether the crawl's latest run was a batch run."""
        if self.latest_rows() != self.crawl:
            return True
        with self.read_store() as store:
            # The run's rows may be gone.
            return bool(read_history(store).count) and not store.summary(0).statuses

    def report(self, data: Any, lines: Callable[[], Iterable[str]]) -> None:
        """Print `data` under `--json`, and `lines()` otherwise."""
        if self.as_json:
            print(json.dumps(data, indent=2))
        else:
            for line in lines():
                say(line)
