"""What every type can do for a program: build a value, a field or an ndarray.

The work belongs to higher layers, which register themselves here so that imports point one way.
"""

from functools import singledispatch
from typing import Any


@singledispatch
def construct(kind: object, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"{kind} has no values")


@singledispatch
def make_field(kind: object, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"a field cannot hold {kind}")


@singledispatch
def make_ndarray(kind: object, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"an ndarray cannot hold {kind}")


class DataType:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return construct(self, *args, **kwargs)

    def field(self, *args: Any, **kwargs: Any) -> Any:
        return make_field(self, *args, **kwargs)

    def ndarray(self, *args: Any, **kwargs: Any) -> Any:
        return make_ndarray(self, *args, **kwargs)
