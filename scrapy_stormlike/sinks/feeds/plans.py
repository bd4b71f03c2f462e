"""Choosing how a feed is kept safe, by its format and its storage."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from scrapy.extensions.feedexport import (
    FeedExporter,
    FileFeedStorage,
    GCSFeedStorage,
    S3FeedStorage,
    StdoutFeedStorage,
)
from scrapy.extensions.postprocessing import Bz2Plugin, GzipPlugin, LZMAPlugin
from scrapy.utils.misc import load_object
from scrapy.utils.python import global_object_name

from scrapy_stormlike.core.runtime import RunInfo
from scrapy_stormlike.sinks.feeds import formats
from scrapy_stormlike.sinks.feeds.batches import Feed, without_userinfo
from scrapy_stormlike.utils.urls import digest

_CONCATENABLE = {GzipPlugin, Bz2Plugin, LZMAPlugin}


def plan(
    exporter: FeedExporter, uri: str, run: RunInfo, *, is_on_server: bool
) -> tuple[Feed | None, bool]:
    """The feed, or None for a stream, and whether a kill can lose its items."""
    options = exporter.feeds[uri]
    kind = exporter.exporters[options["format"]]
    storage: Any = exporter.storages.get(urlparse(uri).scheme, exporter.storages["file"])
    plugins = [load_object(plugin) for plugin in options.get("postprocessing") or ()]
    is_opaque, is_local = formats.is_opaque(kind), storage is FileFeedStorage
    path = Path(FileFeedStorage(uri).path) if is_local else None
    if _is_a(storage, StdoutFeedStorage) or (path is not None and _is_stream(path)):
        return None, is_opaque or bool(plugins and not run.continuous)

    name = without_userinfo(uri) if path is None else _portable(path)
    folder = run.folder / "feeds" / digest(name, options["format"])[:16]
    feed = Feed(folder, options, storage, uri, is_opaque=is_opaque)
    is_one_file = not (feed.is_batched or is_opaque)
    # A continuous run never ends, so there the time in a name is that of each start.
    feed.is_shared = is_one_file and not (run.continuous and "time)" in uri)
    if is_local:
        feed.is_direct = formats.is_lines(kind) and not plugins
        is_appendable = not formats.has_tail(kind) and set(plugins) <= _CONCATENABLE
        feed.is_rolled = run.continuous and is_one_file and is_appendable
        return feed, is_opaque
    if _appends(storage, options):
        feed.is_deferred = run.may_replay or run.replays
        feed.is_rolled = is_one_file and not feed.is_deferred
    # With a store on a server, a dead worker's machine and its spool may never come back.
    return feed, is_opaque or (is_on_server and not run.continuous)


def _is_a(storage: Any, kind: Any) -> bool:
    return isinstance(storage, type) and issubclass(storage, kind)


def _appends(storage: Any, options: dict[str, Any]) -> bool:
    if _is_a(storage, S3FeedStorage | GCSFeedStorage):
        return False
    return not options.get("overwrite", not _is_a(storage, FileFeedStorage))


def _is_stream(path: Path) -> bool:
    # `/dev/stdout` is a regular file where the shell redirects it to one.
    is_descriptor = path.parent.as_posix() in {"/dev", "/dev/fd", "/proc/self/fd"}
    return is_descriptor or path.is_fifo() or path.is_char_device()


def _portable(path: Path) -> str:
    """A name for the file that stays the same when the project is moved."""
    path, here = path.absolute(), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def remember(feed: Feed) -> None:
    """Record what a process that was not given this feed needs to store its spool."""
    feed.folder.mkdir(exist_ok=True)
    plugins = [load_object(plugin) for plugin in feed.options.get("postprocessing") or ()]
    if not feed.is_local or not set(plugins) <= _CONCATENABLE:
        return
    kept = ("overwrite", "batch_item_count", "gzip_", "bz2_", "lzma_")
    options = {name: value for name, value in feed.options.items() if name.startswith(kept)}
    options["postprocessing"] = list(map(global_object_name, plugins))
    with feed.record.edit() as record:
        record["plan"] = {
            "options": json.loads(json.dumps(options, default=str)),
            "uri": feed.uri,
            "is_direct": feed.is_direct,
            "is_opaque": feed.is_opaque,
            "is_shared": feed.is_shared,
            "is_rolled": feed.is_rolled,
        }


def remembered(folder: Path) -> Feed | None:
    fields = Feed(folder, {}).record.read().get("plan")
    return Feed(folder, **fields) if fields else None
