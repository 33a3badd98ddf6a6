"""What a TPU cannot do."""

from __future__ import annotations

from taijax.errors import TaichiTypeError
from taijax.ir import nodes as ir
from taijax.ir.analysis import defined, mentioned, walk
from taijax.jax_backend.preparing import prepared
from taijax.types.compound import Type
from taijax.types.scalar import f64

_NO_F64 = "a TPU has no f64; use f32, or another arch"


def require_storable(element: Type) -> None:
    if element.dtype is f64:
        raise TaichiTypeError(_NO_F64)


def require_runnable(kernel: ir.Kernel) -> None:
    """XLA would compute in pairs of f32 instead, with less range and precision, and could not reach their bits.

    That does no harm where the derivative of a decomposition asks for a wider type.
    """
    for s in walk(prepared(kernel).body) if kernel.is_checked else ():
        if any(name.type.dtype is f64 for name in (*defined(s), *mentioned(s))):
            raise TaichiTypeError(_NO_F64, s.span)
    if any(value.type is f64 for value in (*kernel.arguments, *kernel.results)):
        raise TaichiTypeError(f"{kernel.name} takes or returns an f64, but {_NO_F64}")
