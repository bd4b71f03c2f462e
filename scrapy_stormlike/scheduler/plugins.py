"""What scrapy-playwright and scrapy-poet keep in requests.

They call what they find there, so a stored request may only point at the project's own code. Each
check runs on writing and on reading. A request that fails one stays in the process that made it.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Annotated, Any, get_args, get_origin

from scrapy_stormlike.scheduler.spidercode import SpiderCode
from scrapy_stormlike.scheduler.tagged import (
    Codec,
    Unreadable,
    Unstorable,
    derives_from,
    is_data_class,
)

# Methods of Playwright's `Page` that run no script and, without a `path`, touch no file.
_ACTIONS = frozenset({
    "bring_to_front", "check", "click", "content", "dblclick", "dispatch_event", "drag_and_drop",
    "emulate_media", "fill", "focus", "get_attribute", "go_back", "go_forward", "hover",
    "inner_html", "inner_text", "input_value", "is_checked", "is_disabled", "is_editable",
    "is_enabled", "is_hidden", "is_visible", "pdf", "press", "query_selector",
    "query_selector_all", "reload", "screenshot", "select_option", "set_checked",
    "set_default_navigation_timeout", "set_default_timeout", "set_extra_http_headers",
    "set_viewport_size", "tap", "text_content", "title", "type", "uncheck", "wait_for_event",
    "wait_for_load_state", "wait_for_selector", "wait_for_timeout", "wait_for_url",
})  # fmt: skip
# Those that run a script, and which of their arguments it is.
_SCRIPTS = {
    "evaluate": 0,
    "evaluate_handle": 0,
    "wait_for_function": 0,
    "eval_on_selector": 1,
    "eval_on_selector_all": 1,
}
_LAUNCH_OPTIONS = frozenset({"args", "env", "executable_path", "ignore_default_args"})


def _is_injectable(cls: type) -> bool:
    is_input = cls.__module__.startswith("web_poet.page_inputs.")
    return is_input or is_data_class(cls) or derives_from(cls, "web_poet", "Injectable")


class PluginCodec(Codec):
    def __init__(self, code: SpiderCode) -> None:
        super().__init__([code.package])
        self._code = code

    def check_meta(self, meta: Mapping[str, Any]) -> None:
        """Raises Unreadable if plain text in `meta` would have scrapy-playwright run other code."""
        path = meta.get("playwright_page_init_callback")
        if path and isinstance(path, str) and path not in self._code.strings:
            module = path.rpartition(".")[0]
            if module.partition(".")[0] != self._code.package or module.endswith("__main__"):
                raise Unreadable(f"the callback {path}, which is not the project's")
        if isinstance(handlers := meta.get("playwright_page_event_handlers"), dict):
            for handler in handlers.values():
                if isinstance(handler, str):
                    self._code.method(handler)
        options = meta.get("playwright_context_kwargs")
        if isinstance(options, dict) and not _LAUNCH_OPTIONS.isdisjoint(options):
            raise Unreadable("a command line for the browser")

    def _is_harmless(self, method: Any, args: Any, kwargs: Any) -> bool:
        if not isinstance(method, str):
            return inspect.isroutine(method)  # Only the project's are stored.
        if method in _SCRIPTS:
            scripts = [*args[_SCRIPTS[method] :], kwargs.get("expression")]
            return isinstance(scripts[0], str) and scripts[0] in self._code.strings
        return method in _ACTIONS and not kwargs.get("path")

    def _describe(self, value: Any) -> tuple[str, list[Any]]:
        kind = type(value)
        if isinstance(value, type):
            if not _is_injectable(value):
                raise Unstorable(f"the class {value.__qualname__}")
            return "$class", [self.class_name(value)]
        if get_origin(value) is Annotated and isinstance(get_args(value)[0], type):
            return "$annotated", list(get_args(value))
        if inspect.ismethod(value):
            return "$method", [self._code.method_name(value)]
        if inspect.isfunction(value):
            return "$hook", [self._code.hook_path(value)]
        if kind is getattr(sys.modules.get("web_poet"), "PageParams", None):
            return "$page_params", [dict(value)]
        if kind is getattr(sys.modules.get("scrapy_playwright.page"), "PageMethod", None):
            if not self._is_harmless(value.method, value.args, value.kwargs):
                raise Unstorable(f"{value}, which could run a computed script or touch a file")
            # A handle from an earlier download is of no use: the next download replaces it.
            is_handle = type(value.result).__module__.startswith("playwright.")
            result = None if is_handle else value.result
            return "$page_method", [value.method, value.args, value.kwargs, result]
        return super()._describe(value)

    def _rebuild(self, tag: str, payload: Any) -> Any:
        match tag:
            case "$class":
                if not _is_injectable(cls := self.find_class(*payload)):
                    raise Unreadable(f"{cls.__qualname__} is not a page object or an item class")
                return cls
            case "$annotated":
                if not isinstance(payload[0], type):  # Text would be evaluated as a type hint.
                    raise Unreadable(f"{payload[0]!r} is not a class")
                return Annotated[tuple(payload)]
            case "$method":
                return self._code.method(*payload)
            case "$hook":
                return self._code.hook(*payload)
            case "$page_params":
                return import_module("web_poet").PageParams(*payload)
            case "$page_method":
                name, args, kwargs, result = payload
                if not self._is_harmless(name, args, kwargs):
                    raise Unreadable(f"the page method {name} is not one that the spider has")
                method = import_module("scrapy_playwright.page").PageMethod(name)
                method.args, method.kwargs, method.result = tuple(args), dict(kwargs), result
                return method
        return super()._rebuild(tag, payload)
