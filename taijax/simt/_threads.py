"""What all of `ti.simt` is written in. Outside a parallel loop there is one thread, so nothing is emitted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend import typed
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, lower
from taijax.frontend.operand import apply
from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.ir.ops import ATOMIC_OPS, ON_BITS
from taijax.ir.sparse import ActiveFor
from taijax.limits import MOST_THREADS
from taijax.types.scalar import i32, u1, u32


def parallel_loop() -> ir.For | None:
    loop = current("ti.simt").parallel_loop
    if isinstance(loop, ActiveFor):
        raise TaichiSyntaxError("a loop over a sparse field has no threads; loop over a range [simt.block]")
    if loop and not 1 <= loop.block_dim <= MOST_THREADS:
        raise TaichiSyntaxError(f"block_dim must be from 1 to {MOST_THREADS}, not {loop.block_dim} [simt.block]")
    return loop


def global_index() -> Any:
    loop, number = parallel_loop(), Expr(lower(0, i32))
    for axis, (index, bounds) in enumerate(zip(loop.indices, loop.bounds) if loop else ()):
        begin, end = map(Expr, bounds)
        is_from_zero = isinstance(begin.value, ir.Const) and not begin.value.value
        within = Expr(index) if is_from_zero else Expr(index) - begin
        number = number * (end - begin) + within if axis else within
    return number


def index_in_block() -> Any:
    loop = parallel_loop()
    return global_index() % i32(loop.block_dim if loop else 1)


def lane() -> Any:
    return index_in_block() % i32(simt.WARP)


def integer(value: Any, dtype: Any) -> Expr:
    """A lane, an offset or a mask. A Python integer is wrapped, so that 0xFFFFFFFF and -1 both name all lanes."""
    given = lower(dtype.wrap(value), dtype) if isinstance(value, int) else lower(value)
    if given.type.shape or given.type.dtype.is_float:
        raise TaichiTypeError(f"a lane, an offset or a mask is an integer, not {given.type}")
    return Expr(typed.cast(given, dtype))


def truth(predicate: Any) -> Any:
    if (value := lower(predicate)).type.shape:
        raise TaichiTypeError(f"a predicate is a scalar, not {value.type}")
    return Expr(typed.truth(value))


def meet(scope: simt.Scope, *mask: Any) -> None:
    if parallel_loop():
        current().emit(simt.Meet, scope, tuple(integer(x, u32).value for x in mask))


def fence(scope: str, *mask: Expr) -> None:
    if parallel_loop():
        current().emit(simt.Fence, scope, tuple(x.value for x in mask))


def _each_component(value: Any, emit: Callable[[ir.Value], ir.Value]) -> Any:
    whole = Expr(lower(value))
    results = [emit(x.value) for x in whole._components()]
    return Expr(typed.compose(results, whole.type.shape) if whole.type.shape else results[0])


def shuffled(value: Any, source: Any) -> Any:
    at = integer(source, i32)
    if not parallel_loop():
        return apply("select", at == 0, value, Expr(typed.convert(lower(0), lower(value).type)))
    return _each_component(value, lambda x: current().emit(simt.Shuffle, x.type, (x, at.value)))


def shuffled_from(value: Any, source: Any) -> Any:
    """A thread whose source is outside the warp keeps its own value."""
    return shuffled(value, apply("select", (source >= 0) & (source < simt.WARP), source, lane()))


def _combined(node: Any, op: str, value: Any, *scope: simt.Scope) -> Any:
    whole = Expr(lower(value))
    if not ATOMIC_OPS[op].admits(whole.dtype):
        raise TaichiTypeError(f"a bitwise {op} takes integers, not {whole.type}")
    op = ON_BITS.get(op, op) if whole.dtype is u1 else op
    return (
        _each_component(whole, lambda x: current().emit(node, x.type, (x,), op, *scope)) if parallel_loop() else whole
    )


def reduced(op: str, value: Any, scope: simt.Scope = "warp") -> Any:
    return _combined(simt.Reduce, op, value, scope)


def scanned(op: str, value: Any) -> Any:
    return _combined(simt.Scan, op, value)


def own_bit() -> Any:
    return u32(1) << lane().cast(u32)


def votes(predicate: Any) -> Any:
    """A u32 with a bit for each thread of the warp that is here and for which the predicate holds."""
    return reduced("or", apply("select", truth(predicate), own_bit(), u32(0)))
