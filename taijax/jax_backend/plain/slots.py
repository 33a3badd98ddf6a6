"""Lets an iteration that takes several slots from a counter take them all at once.

It first runs the part of its body that decides how many. Slots then go out in index order, as on the interpreter,
where lockstep would give every lane its first before any its second. Either is allowed, but it shows in pictures.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from taijax.ir import external
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, blocks, cooperates, effects, mentioned, used_values, walk
from taijax.ir.editing import Rewriter, only
from taijax.ir.sparse import Bookkeeping
from taijax.jax_backend.routines import Stack
from taijax.types.scalar import u1

Nest = tuple[ir.Statement, ...]
"""The statements around one, outermost first."""


def with_single_draws(kernel: ir.Kernel) -> ir.Kernel:
    used = used_values(kernel)
    body = [
        _drawing_once(s, used) if isinstance(s, ir.For) and s.parallel and not cooperates(s) else s for s in kernel.body
    ]
    return kernel if body == kernel.body else replace(kernel, body=body)


def _drawing_once(loop: ir.For, used: set[ir.Value]) -> ir.For:
    shared = effects(loop.body).writes
    drawn = (s.place.root for s in accesses(loop.body) if isinstance(s, ir.Atomic) and s in used)
    for root in dict.fromkeys(root for root in drawn if root in shared and not isinstance(root, Bookkeeping)):
        draws = [s for s in accesses(loop.body) if s.place.root is root]
        start = next(k for k, s in enumerate(loop.body) if draws[0] in walk([s]))
        head, tail = loop.body[:start], loop.body[start:]
        nests = dict(_nests(tail, ()))
        are_several = len(draws) > 1 or any(isinstance(s, ir.For | ir.While) for s in nests[draws[0]])
        is_counter = all(isinstance(s, ir.Atomic) and s.op == "add" for s in draws) and not root.type.dtype.is_float
        if are_several and is_counter and len(addresses := set(map(_address, draws))) == 1 and None not in addresses:
            if deciding := _deciding(draws, nests, shared):
                loop = replace(loop, body=head + _rewritten(tail, draws, only(deciding, tail)))
    return loop


def _address(s: ir.Access) -> Hashable:
    values = [at.value for at in s.place.coordinates if isinstance(at, ir.Const)]
    return tuple(values) if len(values) == len(s.place.coordinates) and not s.place.type.shape else None


def _nests(block: ir.Block, around: Nest) -> Iterator[tuple[ir.Statement, Nest]]:
    for s in block:
        yield s, around
        for inner in blocks(s):
            yield from _nests(inner, (*around, s))


def _deciding(
    draws: Sequence[ir.Access], nests: dict[ir.Statement, Nest], shared: Sequence[ir.Root]
) -> set[ir.Statement] | None:
    """The draws and all that they depend on, unless that might come out otherwise a second time."""
    sources: dict[object, list[ir.Statement]] = {None: []}
    for s, around in nests.items():
        if isinstance(s, ir.Break | ir.Continue):
            loop = next((x for x in reversed(around) if isinstance(x, ir.For | ir.While)), None)
            sources.setdefault(loop, []).append(s)
        elif isinstance(s, ir.Declare | ir.Store | ir.Atomic):
            sources.setdefault(s.var if isinstance(s, ir.Declare) else s.place.root, []).append(s)
    order = {s: position for position, s in enumerate(nests)}

    def may_precede(write: ir.Statement, s: ir.Statement) -> bool:
        return order[write] < order[s] or any(isinstance(x, ir.For | ir.While) and x in nests[s] for x in nests[write])

    needed: set[ir.Statement] = set()
    pending: list[ir.Statement] = [*draws, *sources[None]]
    while pending:
        if (s := pending.pop()) not in needed:
            needed.add(s)
            names = mentioned(s)[s in draws :]
            if any(name in shared or name in draws or isinstance(name, Stack) for name in names):
                return None
            if _is_rounded(s) or isinstance(s, external.Call):
                return None
            pending += [*nests[s], *sources.get(s, ())]
            for name in names:
                pending += [name] if isinstance(name, ir.Statement) and name in nests else []
                pending += [write for write in sources.get(name, ()) if may_precede(write, s)]
    return needed


def _is_rounded(s: ir.Statement) -> bool:
    """XLA may round two copies of such a statement differently."""
    is_exact = isinstance(s, ir.Apply) and s.op in ("cast", "select", "neg", "abs", "min", "max", "floor", "ceil")
    return isinstance(s, ir.Apply | ir.MatMul | ir.Atomic) and s.type.dtype.is_float and not is_exact


class _Diverter(Rewriter):
    """Copies a block in which the draws are from a local."""

    def __init__(self, draws: Sequence[ir.Access]) -> None:
        super().__init__()
        self.draws, self.counter = draws, ir.Var("slot", draws[0].place.type)
        self.has_drawn = ir.Var("has_drawn", u1)

    def statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Declare) and not isinstance(s.var, Stack):
            self.names[s.var] = replace(s.var)
        elif isinstance(s, ir.For):
            self.names.update((index, replace(index)) for index in s.indices)
        elif s in self.draws:
            self.store(self.has_drawn, True)
        self.copy(s, **({"place": ir.Place(self.counter)} if s in self.draws else {}))


def _rewritten(block: ir.Block, draws: Sequence[ir.Access], deciding: ir.Block) -> ir.Block:
    out = _Diverter(draws)
    out.span, kind = draws[0].span, out.counter.type
    out.emit(ir.Declare, out.counter, out.zero(kind))
    out.emit(ir.Declare, out.has_drawn, out.constant(False))
    done = effects(deciding)
    locals_ = [root for root in done.writes if root is not draws[0].place.root]
    out.names = {var: out.declare(var.name, out.load(var)) for var in locals_}
    with out.over(*[1] * done.jumps):  # For a `continue` to leave.
        out.statements(deciding)
    out.names = {}
    with out.when(out.load(out.has_drawn)):
        count = out.load(out.counter)
        out.store(out.counter, out.add(ir.Atomic(kind, "add", draws[0].place, count, span=draws[0].span)))
    out.statements(block)
    return out.block
