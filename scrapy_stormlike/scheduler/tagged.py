"""JSON for the values that spiders put in `meta` and `cb_kwargs`.

What JSON lacks is written as `{"$tag": payload}`. Reading runs no code that the data chooses:
classes must be of the expected kind and already imported, or belong to a trusted package.
"""

from __future__ import annotations

import base64
import dataclasses
import sys
from collections.abc import Callable, Collection
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import reduce
from importlib import import_module
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from scrapy import Item

MAX_DEPTH = 60

_PLAIN = frozenset({str, int, float, bool, type(None)})
_COLLECTIONS: dict[str, Any] = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}
_COLLECTION_TAGS = {kind: tag for tag, kind in _COLLECTIONS.items()}
_SCALARS: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: ("$bytes", lambda value: base64.b64encode(value).decode(), base64.b64decode),
    date: ("$date", date.isoformat, date.fromisoformat),
    time: ("$time", time.isoformat, time.fromisoformat),
    datetime: ("$datetime", datetime.isoformat, datetime.fromisoformat),
    timedelta: (
        "$timedelta",
        lambda d: [d.days, d.seconds, d.microseconds],
        lambda d: timedelta(*d),
    ),
    Decimal: ("$decimal", str, Decimal),
    UUID: ("$uuid", str, UUID),
}
_SCALAR_READERS = {tag: read for tag, _, read in _SCALARS.values()}


class Unstorable(ValueError):
    """A value that would not come back as it is."""


class Unreadable(ValueError):
    """Stored data that this project cannot rebuild."""


def _field_names(cls: type) -> list[str] | None:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    attributes = getattr(cls, "__attrs_attrs__", None)
    return None if attributes is None else [attribute.name for attribute in attributes]


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _is_model(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and issubclass(cls, pydantic.BaseModel)


class Codec:
    def __init__(self, trusted_packages: Collection[str] = ()) -> None:
        self._trusted = {"scrapy", *trusted_packages}

    def class_name(self, cls: type) -> str:
        name = f"{cls.__module__}:{cls.__qualname__}"
        try:
            if self.find_class(name) is cls:
                return name
        except Unreadable:
            pass
        raise Unstorable(f"the class {cls.__qualname__}, which is not at the top of a module")

    def find_class(self, name: str) -> type:
        module_name, _, path = name.partition(":")
        try:
            module = sys.modules.get(module_name)
            is_script = module_name.endswith("__main__")
            if module is None and module_name.partition(".")[0] in self._trusted and not is_script:
                module = import_module(module_name)
            found: object = reduce(lambda owner, part: vars(owner)[part], path.split("."), module)
        except (ImportError, KeyError, TypeError):
            found = None
        if not isinstance(found, type):
            raise Unreadable(f"the class {name} does not exist")
        return found

    def encode(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if depth >= MAX_DEPTH:
            raise Unstorable(f"data nested more than {MAX_DEPTH} deep")
        depth += 1
        if kind is dict:
            if all(type(key) is str and not key.startswith("$") for key in value):
                return {key: self.encode(item, depth) for key, item in value.items()}
            return {"$dict": [[self.encode(part, depth) for part in p] for p in value.items()]}
        if kind is list:
            return [self.encode(item, depth) for item in value]
        if kind in _COLLECTION_TAGS:
            return {_COLLECTION_TAGS[kind]: [self.encode(item, depth) for item in value]}
        if kind in _SCALARS:
            return self._encode_scalar(value)
        return self._encode_object(value, depth)

    @staticmethod
    def _encode_scalar(value: Any) -> Any:
        tag, write, _ = _SCALARS[type(value)]
        zone = getattr(value, "tzinfo", None)
        if zone is None or isinstance(zone, timezone):
            return {tag: write(value)}
        if isinstance(value, datetime) and isinstance(zone, ZoneInfo) and zone.key:
            return {"$zoned": [value.replace(tzinfo=None).isoformat(), zone.key, value.fold]}
        if value.utcoffset() is None:
            raise Unstorable(f"a time in the zone {zone!r}")
        return {tag: write(value)}

    def _encode_object(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, str) and kind.__module__.startswith("lxml"):
            return str(value)  # Link texts are of such a class.
        state: Any
        if isinstance(value, Enum):
            state = value.value
        elif isinstance(value, Item):
            state = dict(value)
        elif _is_named_tuple(kind):
            state = list(value)
        elif _is_model(kind):
            state = dict(value)
        elif (names := _field_names(kind)) is not None:
            state = {name: getattr(value, name) for name in names if hasattr(value, name)}
            state |= getattr(value, "__dict__", {})
        else:
            raise Unstorable(f"a {kind.__qualname__} object")
        return {"$object": [self.class_name(kind), self.encode(state, depth)]}

    def decode(self, data: Any) -> Any:
        if type(data) is list:
            return [self.decode(item) for item in data]
        if type(data) is not dict:
            return data
        if len(data) != 1 or not (tag := next(iter(data))).startswith("$"):
            return {key: self.decode(item) for key, item in data.items()}
        try:
            return self._decode_tagged(tag, data[tag])
        except Unreadable:
            raise
        except Exception as error:  # Users' classes and the time zone files raise all kinds.
            raise Unreadable(f"a stored {tag[1:]} is not valid: {error!r}") from None

    def _decode_tagged(self, tag: str, payload: Any) -> Any:
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(self.decode, payload))
        if tag == "$dict":
            return {self.decode(key): self.decode(item) for key, item in payload}
        if tag == "$zoned":
            text, zone, fold = payload
            return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone), fold=fold)
        if tag == "$object":
            return self._decode_object(self.find_class(payload[0]), self.decode(payload[1]))
        return _SCALAR_READERS[tag](payload)

    @staticmethod
    def _decode_object(cls: Any, state: Any) -> Any:
        if issubclass(cls, Enum):
            return cls(state)
        if issubclass(cls, Item):
            item = cls.__new__(cls)
            Item.__init__(item, state)
            return item
        if _is_named_tuple(cls):
            return cls._make(state)
        if _is_model(cls):
            return cls.model_construct(**state)
        if _field_names(cls) is None:
            raise Unreadable(f"{cls.__qualname__} is not an item class")
        instance = object.__new__(cls)
        for name, value in state.items():
            if name.startswith("__"):
                raise Unreadable(f"{name} is not a field")
            object.__setattr__(instance, name, value)
        return instance
