"""JSON for the values that spiders put in `meta` and `cb_kwargs`.

What JSON lacks is written as `{"$tag": payload}`. Reading runs no code that the data chooses:
classes must be of the expected kind and already imported, or belong to a trusted package.
A mutable object that occurs twice is written once, as `$shared`, and from then on as `$same`.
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
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from scrapy import Item

MAX_DEPTH = 60

_PLAIN = frozenset({str, int, float, bool, type(None)})
_UNCHANGING = (tuple, frozenset, str, type)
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


def derives_from(cls: type, module: str, name: str) -> bool:
    """`issubclass` for a class of a library that only some projects import."""
    return module in sys.modules and issubclass(cls, getattr(sys.modules[module], name))


def _is_model(cls: type) -> bool:
    return derives_from(cls, "pydantic", "BaseModel")


def _is_model_url(cls: type) -> bool:
    return derives_from(cls, "pydantic.networks", "AnyUrl")


def is_data_class(cls: type) -> bool:
    """Whether instances of `cls` are stored: those of items, enums and named tuples."""
    return (
        issubclass(cls, Enum | Item)
        or _is_named_tuple(cls)
        or _is_model(cls)
        or _field_names(cls) is not None
    )


class _Memo(NamedTuple):
    """What a walk over one value has met, by `id`."""

    seen: dict[int, Any]
    """Holding an object keeps its id from being used again."""
    shared: dict[int, int]
    """The labels of those that were met twice."""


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

    def encode(self, value: Any, copied: Collection[Any] = ()) -> Any:
        """`copied` are parts of `value` that the reader will copy, so they cannot be shared."""
        memo = _Memo({}, {})
        data = self._encode(value, memo, 0)
        if not memo.shared:
            return data
        if any(id(part) in memo.shared for part in copied):
            raise Unstorable("a reference to a part of itself")
        # Only now is it known which objects need a label. `memo` keeps their ids in use.
        return self._encode(value, _Memo({}, memo.shared), 0)

    def _encode(self, value: Any, memo: _Memo, depth: int) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind in _SCALARS:
            return self._encode_scalar(value)
        if depth > MAX_DEPTH:
            raise Unstorable(f"data nested more than {MAX_DEPTH} deep")
        if isinstance(value, _UNCHANGING):
            return self._encode_parts(value, memo, depth + 1)
        if (identity := id(value)) in memo.seen:
            return {"$same": memo.shared.setdefault(identity, len(memo.shared))}
        data = self._encode_parts(value, memo, depth + 1)
        # Noted last, so that a value that holds itself runs into the limit on depth.
        memo.seen[identity] = value
        return {"$shared": [memo.shared[identity], data]} if identity in memo.shared else data

    def _encode_parts(self, value: Any, memo: _Memo, depth: int) -> Any:
        kind, encode = type(value), self._encode
        if kind is dict:
            for key in value:
                if type(key) is not str or key.startswith("$"):
                    return {"$dict": [[encode(x, memo, depth) for x in p] for p in value.items()]}
            return {
                key: item if type(item) in _PLAIN else encode(item, memo, depth)
                for key, item in value.items()
            }
        if kind is list:
            return [encode(item, memo, depth) for item in value]
        if kind in _COLLECTION_TAGS:
            return {_COLLECTION_TAGS[kind]: [encode(item, memo, depth) for item in value]}
        if isinstance(value, str) and kind.__module__.startswith("lxml"):
            return str(value)  # Link texts are of such a class.
        tag, payload = self._describe(value)
        return {tag: [encode(part, memo, depth) for part in payload]}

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

    def _describe(self, value: Any) -> tuple[str, list[Any]]:
        """The tag of an object, and the values from which `_rebuild` makes it."""
        kind = type(value)
        state: Any
        if isinstance(value, Enum):
            state = value.value
        elif isinstance(value, Item):
            if len(vars(value)) > 1:
                raise Unstorable(f"a {kind.__qualname__} with attributes beside its fields")
            state = dict(value)
        elif _is_named_tuple(kind):
            state = list(value)
        elif _is_model(kind):
            state = sys.modules["pydantic"].BaseModel.__getstate__(value)
            return "$model", [self.class_name(kind), state]
        elif _is_model_url(kind):
            state = str(value)
        elif (names := _field_names(kind)) is not None and not isinstance(value, dict | list):
            state = {name: getattr(value, name) for name in names if hasattr(value, name)}
            state |= getattr(value, "__dict__", {})
            if any(name.startswith("__") for name in state):
                raise Unstorable(f"a {kind.__qualname__} with attributes beside its fields")
        else:
            raise Unstorable(f"a {kind.__qualname__} object")
        return "$object", [self.class_name(kind), state]

    def decode(self, data: Any) -> Any:
        return self._decode(data, {})

    def _decode(self, data: Any, shared: dict[int, Any]) -> Any:
        if type(data) is list:
            return [self._decode(item, shared) for item in data]
        if type(data) is not dict:
            return data
        if len(data) != 1 or not (tag := next(iter(data))).startswith("$"):
            return {key: self._decode(item, shared) for key, item in data.items()}
        try:
            payload = self._decode(data[tag], shared)
            if tag == "$shared":
                return shared.setdefault(*payload)
            return shared[payload] if tag == "$same" else self._rebuild(tag, payload)
        except Unreadable:
            raise
        except Exception as error:  # Users' classes and the time zone files raise all kinds.
            raise Unreadable(f"a stored {tag[1:]} is not valid: {error!r}") from None

    def _rebuild(self, tag: str, payload: Any) -> Any:
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](payload)
        if tag == "$dict":
            return dict(payload)
        if tag == "$zoned":
            text, zone, fold = payload
            return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone), fold=fold)
        if tag == "$object":
            return self._decode_object(self.find_class(payload[0]), payload[1])
        if tag == "$model":
            return self._decode_model(self.find_class(payload[0]), payload[1])
        return _SCALAR_READERS[tag](payload)

    @staticmethod
    def _decode_model(cls: type, state: Any) -> Any:
        if not _is_model(cls):
            raise Unreadable(f"{cls.__qualname__} is not an item class")
        model: Any = object.__new__(cls)
        sys.modules["pydantic"].BaseModel.__setstate__(model, state)
        # A field may have been added since.
        for name, field in cls.model_fields.items():  # type: ignore[attr-defined]
            if name not in vars(model) and not field.is_required():
                vars(model)[name] = field.get_default(
                    call_default_factory=True, validated_data=vars(model)
                )
        return model

    @staticmethod
    def _decode_object(cls: Any, state: Any) -> Any:
        if issubclass(cls, Enum) or _is_model_url(cls):
            return cls(state)
        if issubclass(cls, Item):
            item = cls.__new__(cls)
            Item.__init__(item, state)
            return item
        if _is_named_tuple(cls):
            return cls._make(state)
        if _is_model(cls):  # As version 0.1 stored it.
            return cls.model_construct(**state)
        if _field_names(cls) is None:
            raise Unreadable(f"{cls.__qualname__} is not an item class")
        instance = object.__new__(cls)
        for name, value in state.items():
            if name.startswith("__"):
                raise Unreadable(f"{name} is not a field")
            object.__setattr__(instance, name, value)
        return instance
