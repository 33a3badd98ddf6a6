"""What the in-kernel algorithms ask of their arguments. All of it is checked as the kernel is translated."""

import itertools
from numbers import Integral
from typing import Any

from taijax.errors import TaichiTypeError, TaichiValueError
from taijax.frontend.arrays import ArrayParameter
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, lower
from taijax.frontend.iteration import Box
from taijax.frontend.operand import apply
from taijax.frontend.struct import is_same_type, type_of
from taijax.types.compound import resolve
from taijax.types.scalar import ScalarType, f32, f64, i32, i64, u32, u64

_DTYPES = (i32, u32, f32, i64, u64, f64)


def require_top_level(name: str) -> None:
    function = f"ti.algorithms.{name}"
    current(function).require_outermost(function)


def require_capacity(log256_max_n: object) -> None:
    """It fixes the number of Quadrants' GPU launches, and changes nothing here."""
    if not isinstance(log256_max_n, Integral) or log256_max_n not in (1, 2, 3, 4):
        raise TaichiValueError(f"log256_max_n must be a compile-time integer from 1 to 4, not {log256_max_n!r}")


def count(n: Any) -> Any:
    """`n` as an `i32`. A negative one counts as zero, as it does in `range`."""
    if isinstance(n, Box):
        raise TaichiTypeError("n must be an integer, not a field or an ndarray; pass its element, such as n[0]")
    number = Expr(lower(n))
    if not _is_integer(number.type):
        raise TaichiTypeError(f"n must be an integer, not {number.type}")
    return apply("max", number.cast(i32), 0).cast(i32)


def number_type(name: str, dtype: object) -> ScalarType:
    kind = resolve(dtype)
    if not isinstance(kind, ScalarType) or kind not in _DTYPES:
        raise TaichiTypeError(f"{name} must be one of {', '.join(map(str, _DTYPES))}, not {kind}")
    return kind


def element_type(name: str, array: Any) -> Any:
    if not isinstance(array, Box) or len(array._box()) != 1 or not hasattr(array, "__getitem__"):
        raise TaichiTypeError(f"{name} must be a field or an ndarray with one axis, not {array!r}")
    return type_of(array[0])


def require_elements(kind: Any, **arrays: Any) -> None:
    for name, array in arrays.items():
        if not is_same_type(found := element_type(name, array), kind):
            raise TaichiTypeError(f"{name} must hold {kind}, not {found}")


def require_integers(**arrays: Any) -> None:
    for name, array in arrays.items():
        if not _is_integer(found := element_type(name, array)):
            raise TaichiTypeError(f"{name} must hold integers, not {found}")


def require_distinct(**arrays: Any) -> None:
    for (first, a), (second, b) in itertools.combinations(arrays.items(), 2):
        if _memory(a) is _memory(b):
            raise TaichiValueError(f"{first} and {second} must be different arrays")


def _memory(array: Any) -> object:
    """One ndarray may have come in by two parameters of the kernel."""
    return array.buffer if isinstance(array, ArrayParameter) else array


def _is_integer(kind: object) -> bool:
    return isinstance(kind, ScalarType) and not kind.is_float
