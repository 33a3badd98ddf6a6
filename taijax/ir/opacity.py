"""What no derivative passes through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from taijax.errors import TaichiRuntimeError
from taijax.ir import external, simt
from taijax.ir import nodes as ir
from taijax.ir.analysis import defined, mentioned, walk

_ADVICE = "give the kernel a gradient of its own with ti.ad.grad_replaced, or none with ti.ad.no_grad"


def require_derivatives(kernel: ir.Kernel, active: Iterable[ir.Buffer]) -> None:
    statements = list(walk(kernel.body))
    if s := next((s for s in statements if isinstance(s, simt.Cooperation)), None):
        raise TaichiRuntimeError(f"a loop that uses ti.simt has no gradient; {_ADVICE} [simt.gradient]", s.span)
    if any(isinstance(s, external.Call) for s in statements) and (call := _first_reached(statements, active)):
        cause = f"the external function {call.function.name} has no gradient; {_ADVICE} [external.gradient]"
        raise TaichiRuntimeError(cause, call.span)


def _first_reached(statements: list[ir.Statement], active: Iterable[ir.Buffer]) -> external.Call | None:
    """A call that is given a float which is made from an active buffer."""
    users: dict[ir.Value | ir.Root, list[ir.Statement]] = defaultdict(list)
    for s in statements:
        for name in () if isinstance(s, ir.Apply) and s.op == "detach" else mentioned(s):
            users[name].append(s)
    pending: list[ir.Value | ir.Root] = list(active)
    while pending:
        for s in users.pop(pending.pop(), ()):
            if isinstance(s, external.Call):
                return s
            made = [*defined(s), *([s.place.root] if isinstance(s, ir.Write) else [])]
            pending += (name for name in made if name.type.dtype.is_float)
    return None
