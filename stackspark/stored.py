"""Fitted objects as JSON plus arrays.

Only the types marked `@stored` can be read back, so reading runs no code from the model. The one exception is
a user's own pickled learner, which is refused here unless the user trusts it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel

_TYPES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
_ALIGNMENT = 64
_PICKLE_TYPE = "pickled"


class UnknownTypeError(Exception):
    """No imported class has this stored name."""


class UntrustedPickleError(Exception):
    """The tree holds a pickle. The message names the libraries that made it."""


def stored[T](name: str) -> Callable[[type[T]], type[T]]:
    """Mark a dataclass or a settings class as storable.

    `name` and the field names are part of the model format, while the class itself may move or be renamed.
    A new field needs a default that makes a model saved without it behave as before.
    """

    def register(cls: type[T]) -> type[T]:
        assert name not in _TYPES, f"two types are stored as {name}"
        _TYPES[name], _NAMES[cls] = cls, name
        if dataclasses.is_dataclass(cls):
            cls.__getstate__ = _fields  # type: ignore[method-assign, assignment]  # pickles leave out caches
        return cls

    return register


def _fields(item: Any) -> dict[str, Any]:
    return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}


def pack(value: object) -> tuple[Any, bytearray]:
    """Take `value` apart into a JSON tree, and the bytes of the arrays that the tree points to."""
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

    return describe(value), blob


def unpack(tree: Any, blob: bytes | bytearray, trust_pickle: bool = False) -> Any:
    """Rebuild the value that `pack` took apart."""

    def rebuild(node: Any) -> Any:
        match node:
            case list():
                return [rebuild(member) for member in node]
            case {"array": {"dtype": dtype, "shape": shape, "offset": offset}}:
                # A copy is writable, like a freshly fitted array, so kernels compile for one type only.
                return np.frombuffer(blob, dtype, int(np.prod(shape)), offset).reshape(shape).copy()
            case {"map": members}:
                return {name: rebuild(member) for name, member in dict(members).items()}
            case {"type": name} if name == _PICKLE_TYPE and not trust_pickle:
                versions = dict(rebuild(node["fields"]["versions"]))
                raise UntrustedPickleError(", ".join(f"{name} {versions[name]}" for name in sorted(versions)))
            case {"type": name} if name not in _TYPES:
                raise UnknownTypeError(name)
            case {"type": name, "settings": values}:
                return _TYPES[name](**values)
            case {"type": name, "fields": fields}:
                return _TYPES[name](**rebuild({"map": fields}))
        return node

    return rebuild(tree)
