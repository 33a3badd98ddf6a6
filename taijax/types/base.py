"""What every type can do for a program: build or convert a value, and make a field or an ndarray.

The work belongs to higher layers, which register themselves here so that imports point one way.
"""

from functools import singledispatch
from typing import Any

from taijax.errors import user_facing


@singledispatch
def construct(kind: object, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"{kind} has no values")


@singledispatch
def make_field(kind: object, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"a field cannot hold {kind}")


@singledispatch
def make_ndarray(kind: object, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"an ndarray cannot hold {kind}")


@singledispatch
def make_tensor(kind: object, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"a tensor cannot hold {kind}")


@singledispatch
def convert_to(kind: object, value: Any) -> Any:
    raise TypeError(f"nothing converts to {kind}")


class DataType:
    @user_facing
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return construct(self, *args, **kwargs)

    @user_facing
    def field(self, *args: Any, **kwargs: Any) -> Any:
        return make_field(self, *args, **kwargs)

    @user_facing
    def ndarray(self, *args: Any, **kwargs: Any) -> Any:
        return make_ndarray(self, *args, **kwargs)
