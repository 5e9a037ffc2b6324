"""Fitted objects as JSON plus arrays. Only the types marked `@stored` can come back, so no code runs."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

T = TypeVar("T")

_TYPES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
_ALIGNMENT = 64


def stored(name: str) -> Callable[[type[T]], type[T]]:
    """Mark a dataclass or a settings class as storable.

    `name` and the field names are part of the model format, while the class itself may move or be renamed.
    A new field needs a default that makes a model saved without it behave as before.
    """

    def register(cls: type[T]) -> type[T]:
        _TYPES[name], _NAMES[cls] = cls, name
        if dataclasses.is_dataclass(cls):
            cls.__getstate__ = _fields  # type: ignore[method-assign, assignment]  # pickles leave out caches
        return cls

    return register


def _fields(item: Any) -> dict[str, Any]:
    return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}


def pack(value: object) -> tuple[Any, bytes]:
    """A JSON tree, and the bytes of the arrays that it points to."""
    blob = bytearray()

    def describe(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            blob.extend(bytes(-len(blob) % _ALIGNMENT))
            array = {"dtype": item.dtype.str, "shape": item.shape, "offset": len(blob)}
            blob.extend(item.tobytes())
            return {"array": array}
        if isinstance(item, BaseModel):
            return {"type": _NAMES.get(type(item)), "settings": item.model_dump(mode="json")}
        if dataclasses.is_dataclass(item):
            fields = {name: describe(member) for name, member in _fields(item).items()}
            return {"type": _NAMES[type(item)], "fields": fields}
        if isinstance(item, dict):
            return {"map": {name: describe(member) for name, member in item.items()}}
        if isinstance(item, list | tuple):
            return [describe(member) for member in item]
        return item.item() if isinstance(item, np.generic) else item

    return describe(value), bytes(blob)


def unpack(tree: Any, blob: bytes) -> Any:
    match tree:
        case list():
            return [unpack(member, blob) for member in tree]
        case {"array": {"dtype": dtype, "shape": shape, "offset": offset}}:
            # A copy is writable, like a freshly fitted array, so kernels compile for one type only.
            return np.frombuffer(blob, dtype, int(np.prod(shape)), offset).reshape(shape).copy()
        case {"map": members}:
            return {name: unpack(member, blob) for name, member in members.items()}
        case {"type": name} if name not in _TYPES:
            raise LookupError(name)
        case {"type": name, "settings": values}:
            return _TYPES[name](**values)
        case {"type": name, "fields": fields}:
            return _TYPES[name](**unpack({"map": fields}, blob))
    return tree
