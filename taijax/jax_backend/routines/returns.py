"""Turns `return` into branches, with a flag where it must leave a loop or skip shared code."""

from __future__ import annotations

from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.editing import Writer, with_blocks


def without_returns(block: ir.Block) -> ir.Block:
    """Only recursive routines are left. The others become part of the block that they stood in."""
    rewritten: ir.Block = []
    for statement in block:
        s = with_blocks(statement, without_returns)
        if not isinstance(s, ir.Routine):
            rewritten.append(s)
            continue
        out = Writer(s.span)
        flag = out.declare("returned", False)
        body = out.block + _Returns(flag).block(s.body, in_loop=False, is_watched=False)
        is_recursive = any(isinstance(inner, ir.Recurse) and inner.name == s.name for inner in walk(body))
        rewritten += [replace(s, body=body)] if is_recursive else body
    return rewritten


def _may_return(statement: ir.Statement) -> bool:
    return any(isinstance(s, ir.Return) for s in walk([statement]))


def _ends_in_return(block: ir.Block) -> bool:
    return bool(block) and isinstance(block[-1], ir.Return)


class _Returns:
    def __init__(self, flag: ir.Var) -> None:
        self.flag = flag

    def block(self, block: ir.Block, in_loop: bool, is_watched: bool) -> ir.Block:
        """`is_watched` says that code after the block looks at the flag."""
        position = next((k for k, s in enumerate(block) if _may_return(s)), None)
        if position is None:
            return block
        s, rest = block[position], block[position + 1 :]

        def then(more: ir.Block) -> ir.Block:
            return self.block(more, in_loop, is_watched)

        out = Writer(s.span)
        out.block += block[:position]
        match s:
            case ir.Return():
                if is_watched:
                    out.store(self.flag, True)
                if in_loop:
                    out.emit(ir.Break)
            case ir.If() if in_loop or not rest:
                out.block += [with_blocks(s, then), *then(rest)]
            case ir.If() if _ends_in_return(s.then):
                out.emit(ir.If, s.condition, then(s.then), then(s.otherwise + rest))
            case ir.If() if _ends_in_return(s.otherwise):
                out.emit(ir.If, s.condition, then(s.then + rest), then(s.otherwise))
            case _:
                is_loop = not isinstance(s, ir.If)
                out.block.append(with_blocks(s, lambda inner: self.block(inner, is_loop, is_watched=True)))
                if in_loop:
                    out.emit(ir.If, out.load(self.flag), [ir.Break(span=s.span)], [])
                    out.block += then(rest)
                else:
                    out.emit(ir.If, out.load(self.flag), [], then(rest))
        return out.block
