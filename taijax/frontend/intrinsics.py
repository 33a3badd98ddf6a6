"""The functions of the `ti` namespace that the compiler itself provides, and Python's builtins in kernels."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable
from typing import Any, TypeVar

from taijax.errors import TaichiCompilationError, TaichiTypeError
from taijax.frontend import text, typed
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, lower
from taijax.frontend.matrix import cast, is_run_time
from taijax.frontend.operand import Operand, apply, fold
from taijax.frontend.variables import reference
from taijax.types.compound import resolve_scalar
from taijax.types.scalar import unsigned

F = TypeVar("F", bound=Callable[..., Any])

TAKE_REFERENCE: set[Callable[..., Any]] = set()
"""The functions whose first argument is a place, not its value."""

COMPILE_TIME: set[Callable[..., Any]] = set()
"""The functions whose arguments are evaluated as plain Python."""


def _compile_time(function: F) -> F:
    COMPILE_TIME.add(function)
    return function


def _named(name: str, function: F) -> F:
    function.__name__ = function.__qualname__ = name
    return function


def _unary(op: str) -> Callable[[Any], Any]:
    return _named(op, lambda x: apply(op, x))


def _binary(op: str) -> Callable[[Any, Any], Any]:
    return _named(op, lambda x1, x2: apply(op, x1, x2))


def _rounding(op: str) -> Callable[..., Any]:
    return _named(op, lambda x, dtype=None: apply(op, x) if dtype is None else cast(apply(op, x), dtype))


def _extremum(op: str) -> Callable[..., Any]:
    return _named(op, lambda first, *rest: fold(op, (first, *rest)))


def _atomic(op: str) -> Callable[[Any, Any], Expr]:
    def atomic(x: Any, y: Any) -> Expr:
        """Combine `y` into `x` in one step, and give the value that `x` had before."""
        current(f"ti.atomic_{op}")
        return reference(x).atomic(op, y)

    TAKE_REFERENCE.add(atomic)
    return _named(f"atomic_{op}", atomic)


def atomic_cas(x: Any, expected: Any, desired: Any) -> Expr:
    """Store `desired` in `x` if it holds `expected`, in one step, and give the value that it had before."""
    current("ti.atomic_cas")
    return reference(x).atomic("exchange", desired, expected)


TAKE_REFERENCE.add(atomic_cas)

sin, cos, tan, asin, acos, tanh = map(_unary, ("sin", "cos", "tan", "asin", "acos", "tanh"))
abs, sqrt, exp, log, popcnt = map(_unary, ("abs", "sqrt", "exp", "log", "popcnt"))
atan2, pow, raw_div, raw_mod = map(_binary, ("atan2", "pow", "raw_div", "raw_mod"))
floor, ceil, round = map(_rounding, ("floor", "ceil", "round"))
min, max = map(_extremum, ("min", "max"))
atomic_add, atomic_sub, atomic_mul = map(_atomic, ("add", "sub", "mul"))
atomic_min, atomic_max, atomic_exchange = map(_atomic, ("min", "max", "exchange"))
atomic_and, atomic_or, atomic_xor = map(_atomic, ("and", "or", "xor"))


def rsqrt(x: Any) -> Any:
    return 1 / sqrt(x)


def clz(x: Any) -> Any:
    """The number of zero bits above the highest one."""
    return apply("clz", Expr(lower(x)))


def select(cond: Any, x1: Any, x2: Any) -> Any:
    """`x1` where `cond` holds and `x2` elsewhere. Both are evaluated."""
    return apply("select", cond, x1, x2)


def bit_cast(obj: Any, dtype: object) -> Expr:
    return Expr(typed.bit_cast(lower(obj), resolve_scalar(dtype)))


def bit_shr(x1: Any, x2: Any) -> Any:
    """Shift right, filling with zeros whatever the sign."""
    value = Expr(lower(x1))
    if value.dtype.is_float:
        raise TaichiTypeError(f"bit_shr takes integers, not {value.type}")
    return (value.cast(unsigned(value.dtype)) >> x2).cast(value.dtype)


def zero(x: Any) -> Expr:
    """Zeros of the type and shape of `x`."""
    return Expr(typed.convert(lower(0), lower(x).type))


def one(x: Any) -> Expr:
    """Ones of the type and shape of `x`."""
    return Expr(typed.convert(lower(1), lower(x).type))


@_compile_time
def static(x: Any, *xs: Any) -> Any:
    """Mark a value as known at compile time: an `if` on it is decided and a `for` over it is unrolled."""
    if xs:
        return [static(item) for item in (x, *xs)]
    return x.constant() if isinstance(x, Expr) else x


@_compile_time
def static_print(*args: Any, **kwargs: Any) -> None:
    print(*args, **kwargs)


@_compile_time
def static_assert(cond: Any, msg: object = None) -> None:
    if not cond:
        raise TaichiCompilationError("static assertion failed" + (f": {msg}" if msg else ""))


def loop_config(
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    block_dim_adaptive: bool = True,
    bit_vectorize: bool = False,
    name: str | None = None,
) -> None:
    """`serialize=True` or `parallelize=1` runs the next loop in order, and `block_dim` matters to `ti.simt` alone.

    The other options change no result.
    """
    builder = current("ti.loop_config")
    builder.serialise_next_loop |= bool(serialize) or parallelize == 1
    if block_dim:
        builder.next_block_dim = int(block_dim)


def assume_in_range(val: Any, base: Any, low: Any, high: Any) -> Any:
    """A hint to Taichi's optimiser, which finds no use here."""
    return val


def storage_hint(*fields: Any) -> None:
    """`ti.block_local`, `ti.cache_read_only` and `ti.no_activate`, which change no result on a dense field."""


def volatile_load(target: Any) -> Any:
    """Every load here reads memory anew."""
    return target


def _conversion(builtin: type) -> Callable[..., Any]:
    return lambda x=0, *base: cast(x, builtin) if isinstance(x, Operand) else builtin(x, *base)


def _quantifier(builtin: Callable[[Any], bool], op: str) -> Callable[[Any], Any]:
    def quantify(values: Any) -> Any:
        items = values._components() if isinstance(values, Operand) else list(values)
        return fold(op, (item != 0 for item in items)) if items else builtin(items)

    return quantify


def _builtin_extremum(builtin: Callable[..., Any], op: str) -> Callable[..., Any]:
    def extremum(*args: Any, **options: Any) -> Any:
        items = list(args[0] if len(args) == 1 and not isinstance(args[0], Operand) else args)
        return fold(op, items) if any(isinstance(x, Operand) for x in items) else builtin(items, **options)

    return extremum


def _breakpoint(*args: Any, **options: Any) -> None:
    if os.environ.get("PYTHONBREAKPOINT") != "0":
        current().mark(is_breakpoint=True)


BUILTINS: dict[Any, Callable[..., Any]] = {
    **{builtin: _conversion(builtin) for builtin in (int, float, bool)},
    builtins.min: _builtin_extremum(builtins.min, "min"),
    builtins.max: _builtin_extremum(builtins.max, "max"),
    any: _quantifier(any, "or"),
    all: _quantifier(all, "and"),
    print: text.print_values,
    breakpoint: _breakpoint,
    str: lambda x="", *codec: text.describe(x) if is_run_time(x) else str(x, *codec),
}
"""What a kernel calls in place of the builtins that cannot take run-time values."""
