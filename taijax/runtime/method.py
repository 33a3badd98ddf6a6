"""A function that has a `grad`, bound to an object. Python's own bound method would not pass the object to that."""

from __future__ import annotations

import functools
from typing import Any


class Method(functools.partial[Any]):
    @property
    def __func__(self) -> Any:
        return self.func

    @property
    def __self__(self) -> Any:
        return self.args[0]

    def grad(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__.grad(self.__self__, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        has_arguments = args or kwargs or len(self.__func__.names) == 1
        return self.__func__.explain(self.__self__, *args, **kwargs) if has_arguments else self.__func__.explain()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Method) and self.func is other.func and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))
