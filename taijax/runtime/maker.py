"""An owner of things that are costly to make, which go when it does."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Maker:
    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}

    def made(self, make: Callable[..., T], *key: Hashable) -> T:
        """`make(self, *key)`, once."""
        found: T | None = self._made.get((make, key))
        if found is None:
            found = self._made[make, key] = make(self, *key)
        return found

    def forget(self) -> None:
        self._made.clear()
