"""Solvers for an operator that is given as a kernel."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from taijax.errors import TaichiRuntimeTypeError, TaichiTypeError, user_facing
from taijax.linalg.krylov import ConjugateGradients, Matvec, Method, StabilisedBiconjugateGradients
from taijax.linalg.operands import DimensionMismatch, count
from taijax.runtime import program
from taijax.runtime.field import PlacedField
from taijax.types.scalar import f32, f64

_MOST_UNSEEN_STEPS = 64
_WASTE = 8  # Of so many steps, at most one comes after the run has ended.


class LinearOperator:
    """`matvec_kernel(v, Av)` stores the product with the field `v` in the field `Av`."""

    def __init__(self, matvec_kernel: Matvec) -> None:
        self._matvec = matvec_kernel

    @user_facing
    def matvec(self, x: Any, Ax: Any) -> None:
        _require_one_shape(x=x, Ax=Ax)
        self._matvec(x, Ax)


def _require_one_shape(**vectors: Any) -> None:
    if len({vector.shape for vector in vectors.values()}) > 1:
        shapes = " and ".join(f"{name} of shape {vector.shape}" for name, vector in vectors.items())
        raise DimensionMismatch(f"dimension mismatch between {shapes}")


@user_facing
def MatrixFreeCG(A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True) -> bool:
    """Improve the field `x` towards `A x = b`, for a positive definite operator.

    The result says whether the norm of the residual came down to `tol`.
    """
    return _solve(ConjugateGradients, A, b, x, tol, maxiter, quiet)


@user_facing
def MatrixFreeBICGSTAB(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """As `MatrixFreeCG`, but the operator need not be symmetric. A step applies it twice."""
    return _solve(StabilisedBiconjugateGradients, A, b, x, tol, maxiter, quiet)


def _require_system(A: Any, b: Any, x: Any) -> None:
    if not callable(getattr(A, "_matvec", None)):
        raise TaichiRuntimeTypeError(f"A must be a LinearOperator of a kernel, not {type(A).__name__}")
    for name, vector in ("b", b), ("x", x):
        if not isinstance(vector, PlacedField):
            raise TaichiRuntimeTypeError(f"{name} must be a field, not {type(vector).__name__}")
    if b.element_type != x.element_type or x.dtype not in (f32, f64):
        raise TaichiTypeError(f"b and x must have one dtype, f32 or f64, not {b.element_type} and {x.element_type}")
    _require_one_shape(b=b, x=x)


def _idle_methods(running: program.Program, *key: Hashable) -> list[Method]:
    """Work fields are kept, as kernels are translated for each. There may be several: an operator can itself solve."""
    return []


def _solve(kind: type[Method], A: Any, b: Any, x: Any, tolerance: float, most_steps: int, quiet: bool) -> bool:
    _require_system(A, b, x)
    most_steps, form = count("maxiter", most_steps), (x.element_type, x.shape, x._offset)
    idle = program.current().made(_idle_methods, kind.name, *form)
    method = idle.pop() if idle else kind(*form)
    method.start(A._matvec, b, x, tolerance)
    steps = 0
    while True:
        if not quiet:
            print(f">>> {kind.name} step {steps}: residual {math.sqrt(method.rr[None]):e}")
        if not method.is_running[None] or steps == most_steps:
            break
        for _ in range(min(1 + steps // _WASTE, _MOST_UNSEEN_STEPS, most_steps - steps) if quiet else 1):
            method.step(A._matvec, x)
            steps += 1
    has_converged = bool(method.rr[None] <= method.goal[None])
    idle.append(method)
    if not quiet:
        print(f">>> {kind.name} {'converged' if has_converged else 'failed to converge'} in {steps} steps")
    return has_converged
