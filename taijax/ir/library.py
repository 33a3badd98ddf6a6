"""The kernels that taijax launches on its own account."""

from __future__ import annotations

from taijax.ir import nodes as ir
from taijax.ir.editing import Writer
from taijax.types.compound import Type
from taijax.types.scalar import i32


def filler(kind: Type, rank: int) -> ir.Kernel:
    """Its arguments are the components of an element."""
    out, target = Writer(), ir.Buffer("target", kind, (0,) * rank)
    scalars = tuple(ir.Argument(kind.dtype, "value") for _ in range(kind.size))
    element = out.emit(ir.Compose, kind, scalars) if kind.shape else scalars[0]
    with out.over(*(out.emit(ir.Extent, i32, target, axis) for axis in range(rank)), parallel=True) as point:
        out.store(target, element, *point)
    return ir.Kernel("fill", scalars, (target,), out.block, (), is_checked=False)


def copier(given: Type, wanted: Type, sizes: tuple[int, ...]) -> ir.Kernel:
    """Copies a box. Its arguments are where that starts in the source, and then in the target."""
    out, rank = Writer(), len(sizes)
    source, target = ir.Buffer("source", given, (0,) * rank), ir.Buffer("target", wanted, (0,) * rank)
    starts = tuple(ir.Argument(i32, "start") for _ in range(2 * rank))
    with out.over(*sizes, parallel=True) as point:
        at = [out.apply("add", start, step) for start, step in zip(starts, 2 * point)]
        out.store(target, out.emit(ir.Apply, wanted, "cast", (out.load(source, *at[:rank]),)), *at[rank:])
    return ir.Kernel("copy", starts, (source, target), out.block, (), is_checked=False)
