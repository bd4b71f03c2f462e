"""The only code that a stored request can name: the spider's own."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from scrapy import Spider

from scrapy_stormlike.scheduler.tagged import Unreadable, Unstorable

_NOT_CALLBACKS = frozenset(dir(Spider)) - {"parse", "_parse"}


class SpiderCode:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._names: dict[Any, str] = {}
        self.package = type(spider).__module__.partition(".")[0]

    def method_name(self, callback: Any) -> str:
        function = getattr(callback, "__func__", None)
        if function is None or getattr(callback, "__self__", None) is not self._spider:
            raise Unstorable("a callback that is not a method of the spider")
        if function not in self._names:
            cls = type(self._spider)
            for name in dir(cls):
                if name not in _NOT_CALLBACKS and inspect.getattr_static(cls, name, 0) is function:
                    self._names[function] = name
                    break
            else:
                raise Unstorable("a callback that is not a method of the spider's class")
        return self._names[function]

    def method(self, name: Any) -> Any:
        if not isinstance(name, str) or name in _NOT_CALLBACKS or name.endswith("__"):
            raise Unreadable(f"{name!r} is not a callback")
        if not inspect.isfunction(getattr(type(self._spider), name, None)):
            raise Unreadable(f"the spider has no method {name}")
        return getattr(self._spider, name)

    def hook_path(self, function: Callable[..., Any]) -> str:
        path = f"{function.__module__}.{function.__qualname__}"
        with suppress(Unreadable):
            if self.hook(path) is function:
                return path
        raise Unstorable(f"the function {function.__qualname__}")

    def hook(self, path: str) -> Any:
        """An async function at the top of one of the project's modules."""
        module, _, name = path.rpartition(".")
        function = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if not (inspect.iscoroutinefunction(function) and self._owns(function.__module__)):
            raise Unreadable(f"{path}, which is not an async function of the project")
        return function

    def _owns(self, module: str) -> bool:
        return module.partition(".")[0] == self.package

    @cached_property
    def strings(self) -> frozenset[str]:
        """The string literals of the project's modules that define the spider and its bases."""
        found: set[str] = set()
        for name in filter(self._owns, {cls.__module__ for cls in type(self._spider).__mro__}):
            with suppress(KeyError, OSError, SyntaxError, TypeError):  # It has no source.
                for node in ast.walk(ast.parse(inspect.getsource(sys.modules[name]))):
                    if isinstance(node, ast.Constant) and isinstance(node.value, str):
                        found.add(node.value)
        return frozenset(found)
