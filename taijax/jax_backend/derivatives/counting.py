"""Leaves one kind of serial loop: a `For` with one index, whose only jump is a `break` at the very end."""

from __future__ import annotations

from taijax.ir import nodes as ir
from taijax.ir.analysis import jumps_out
from taijax.ir.editing import Writer, with_blocks
from taijax.types.scalar import i32


def counted(block: ir.Block) -> ir.Block:
    out = Writer()
    for statement in block:
        s, out.span = with_blocks(statement, counted), statement.span
        if isinstance(s, ir.While):
            body = [*s.test, ir.If(s.condition, s.body, [ir.Break(span=s.span)], span=s.span)]
            forever = ir.Const(i32, 0), ir.Const(i32, i32.highest)
            s = ir.For((ir.Index(i32, "trip"),), (forever,), body, False, span=s.span)
        if isinstance(s, ir.For):
            _add_loop(out, s)
        else:
            out.add(s)
    return out.block


def _breaks(block: ir.Block) -> bool:
    return any(isinstance(s, ir.Break) or (isinstance(s, ir.If) and _breaks(s.then + s.otherwise)) for s in block)


def _add_loop(out: Writer, loop: ir.For) -> None:
    stops = out.declare("stops", False) if _breaks(loop.body) else None
    with out.into([]) as body:
        body += _without_jumps(loop.body, out.declare("skips", False), stops) if jumps_out(loop.body) else loop.body
    if loop.parallel:
        out.emit(ir.For, loop.indices, loop.bounds, body, True)
        return
    once = [(ir.Index(i32, "once"), (ir.Const(i32, 0), ir.Const(i32, 1)))]
    for index, bounds in reversed(list(zip(loop.indices, loop.bounds)) or once):
        with out.into(body):
            if stops:
                out.emit(ir.If, out.load(stops), [ir.Break(span=loop.span)], [])
        body = [ir.For((index,), (bounds,), body, False, span=loop.span)]
    out.block += body


def _without_jumps(block: ir.Block, skips: ir.Var, stops: ir.Var | None) -> ir.Block:
    position = next((k for k, s in enumerate(block) if jumps_out([s])), None)
    if position is None:
        return block
    s, rest = block[position], block[position + 1 :]
    out = Writer(s.span)
    out.block += block[:position]
    if isinstance(s, ir.If):
        out.add(with_blocks(s, lambda arm: _without_jumps(arm, skips, stops)))
        if rest:
            out.emit(ir.If, out.load(skips), [], _without_jumps(rest, skips, stops))
    else:
        out.store(skips, True)
        if stops and isinstance(s, ir.Break):
            out.store(stops, True)
    return out.block


def ends_in_break(loop: ir.For) -> bool:
    return jumps_out(loop.body[-1:])
