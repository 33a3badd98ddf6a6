"""JSON as frozen dataclasses, checked against their annotations."""

from __future__ import annotations

import dataclasses
import functools
import json
import reprlib
import typing
from collections.abc import Mapping
from types import UnionType
from typing import Any, Literal

from taijax.errors import TaichiValueError

hints = functools.cache(typing.get_type_hints)


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {name: to_json(part) for name, part in vars(value).items()}
    return list(map(to_json, value)) if isinstance(value, tuple) else value


def parsed(contents: bytes, where: str) -> Any:
    try:
        return json.loads(contents)
    except (ValueError, RecursionError) as error:
        raise TaichiValueError(f"{where} is not JSON: {error}") from None


def mismatch(where: str, wanted: str, found: Any) -> TaichiValueError:
    return TaichiValueError(f"{where} must be {wanted}, not {reprlib.repr(found)}")


class Reader:
    """`where` is the path to the data, for errors."""

    def read(self, hint: Any, data: Any, where: str) -> Any:
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if origin in (UnionType, typing.Union):
            return self._either(parts, data, where)
        if origin in (tuple, list):
            is_open = origin is list or parts[-1] is ...
            if not isinstance(data, list) or not (is_open or len(data) == len(parts)):
                raise mismatch(where, "a list" if is_open else f"a list of {len(parts)}", data)
            return origin(self.read(parts[0 if is_open else k], x, f"{where}[{k}]") for k, x in enumerate(data))
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            return self.record(hint, hints(hint), data, where)
        if origin is Literal:
            if not any(data == part and type(data) is type(part) for part in parts):
                raise mismatch(where, f"one of {', '.join(map(repr, parts))}", data)
        elif type(data) is not hint:
            raise mismatch(where, f"of type {hint.__name__}", data)
        return data

    def record(self, cls: type, members: Mapping[str, Any], data: Any, where: str) -> Any:
        """Members that have a default may be left out."""
        if not isinstance(data, dict):
            raise mismatch(where, "an object", data)
        for name in data.keys() - members.keys():
            raise TaichiValueError(f"{where}.{name} is not known to this version of taijax")
        for name in members.keys() - data.keys():
            if name not in getattr(cls, "_field_defaults", vars(cls)):
                raise TaichiValueError(f"{where}.{name} is missing")
        return cls(**{name: self.read(members[name], x, f"{where}.{name}") for name, x in data.items()})

    def _either(self, choices: tuple[Any, ...], data: Any, where: str) -> Any:
        errors = []
        for choice in choices:
            try:
                return self.read(choice, data, where)
            except TaichiValueError as error:
                errors.append(error)
        raise errors[0]
