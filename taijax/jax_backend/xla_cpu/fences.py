"""Where to stop XLA from fusing.

XLA:CPU gives each result a loop of its own and fuses everything cheap into every loop that needs it.
Left alone, it recomputes shared work once for each result. Worse, it may move a read of a plane past a
write to it, and must then copy the whole plane, even for each iteration of a loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from taijax.jax_backend.xla_cpu.graph import FENCE, Graph, Slot, Step

# The cost of an element, as a multiple of an addition's.
_COSTS = {
    **dict.fromkeys(["broadcast_in_dim", "reshape", "squeeze", "iota", "slice", "dynamic_slice"], 0),
    **dict.fromkeys(["div", "rem", "sqrt", "rsqrt", "gather", "pad"], 8),
    **dict.fromkeys(["exp", "log", "tanh", "sin", "cos", "tan", "asin", "acos", "atan2", "pow"], 40),
}
_CACHED_STORE, _MEMORY_STORE = 3, 40  # What it costs to keep a value instead.
_FITS_IN_CACHE = 1 << 14  # elements


class _Rewriter:
    """Copies steps while putting fences between them."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.renamed: dict[Slot, Slot] = {}

    def current(self, slots: Iterable[Slot]) -> list[Slot]:
        return [self.renamed.get(slot, slot) for slot in slots]

    def fence(self, slots: Sequence[Slot]) -> None:
        outputs = [Slot(slot.aval) for slot in slots]
        self.steps.append(Step(FENCE, self.current(slots), outputs))
        self.renamed.update(zip(slots, outputs))

    def copy(self, step: Step) -> None:
        self.steps.append(Step(step.name, self.current(step.inputs), step.outputs, step.equation, step.bodies))

    def finish(self, graph: Graph) -> None:
        graph.steps, graph.outputs = self.steps, self.current(graph.outputs)


def order_reads_before_writes(graph: Graph) -> None:
    """Before each in-place write, fence the plane together with whatever has been read from it."""
    last_use = {slot: k for k, step in enumerate(graph.steps) for slot in step.inputs}
    last_use.update(dict.fromkeys(graph.outputs, len(graph.steps)))
    unwritten = set(graph.overwritten)
    read_from: dict[Slot, set[Slot]] = defaultdict(set)
    derived: dict[Slot, list[Slot]] = defaultdict(list)
    rewriter = _Rewriter()
    for k, step in enumerate(graph.steps):
        targets = [step.inputs[position] for position in step.overwrites()]
        planes = [target.memory for target in targets]
        live = [slot for plane in planes for slot in derived.pop(plane, ()) if last_use.get(slot, -1) >= k]
        # What only this step uses comes before it anyway, but LLVM will not vectorise a loop that does both.
        if any(last_use[slot] > k or (not step.bodies and slot.aval.size > 1) for slot in live):
            rewriter.fence(list(dict.fromkeys(targets + live)))
        rewriter.copy(step)
        unwritten.difference_update(planes)
        sources = {plane for slot in step.inputs for plane in (slot.memory, *read_from[slot])} & unwritten
        for slot in step.outputs:
            read_from[slot] = sources - {slot.memory}
            for plane in read_from[slot]:
                derived[plane].append(slot)
    rewriter.finish(graph)


def keep_shared_work(graph: Graph) -> None:
    """Fence each value that several loops would recompute at more than the cost of keeping it."""
    loops: dict[Slot, set[object]] = defaultdict(set)
    for slot in graph.outputs:
        loops[slot].add(slot)
    for step in reversed(graph.steps):
        needed_by = set().union(*(loops[slot] for slot in step.outputs))
        for slot in step.inputs:
            if not _fuses_inputs(step):
                loops[slot].add(slot)
            else:  # A shared value is counted as one loop, as if it were kept.
                loops[slot] |= needed_by if len(needed_by) == 1 and _is_fusible(step) else {step}

    obstacles = _obstacles_to_vectorising(graph)
    fused_reads = {slot.memory for step in filter(_is_fusible, graph.steps) for slot in step.inputs}
    costs: dict[Slot, int] = defaultdict(int)
    rewriter = _Rewriter()
    for step in graph.steps:
        rewriter.copy(step)
        if _is_fusible(step):
            (slot,) = step.outputs
            cost = _COSTS.get(step.name, 1) + sum(costs[operand] for operand in set(step.inputs))
            keeping = _CACHED_STORE if slot.aval.size <= _FITS_IN_CACHE else _MEMORY_STORE
            if slot in loops[slot]:
                keeping = 0  # It is stored anyway.
            if slot in obstacles or cost * (len(loops[slot]) - 1) > keeping:
                rewriter.fence([slot])
            else:
                costs[slot] = cost
        elif step.name == "dynamic_update_slice" and step.outputs[0] in fused_reads:
            rewriter.fence(step.outputs)  # XLA would fuse the write into the read, and so read the old plane.
    rewriter.finish(graph)


def _obstacles_to_vectorising(graph: Graph) -> set[Slot]:
    """The values that slow down the loop that they are fused into, even if it is their only one."""
    obstacles: set[Slot] = set()
    filled = {step.outputs[0] for step in graph.steps if step.name == "broadcast_in_dim"}
    for step in filter(_fuses_inputs, graph.steps):
        size = step.outputs[0].aval.size
        if size > 1:  # Scalar work, which LLVM would leave under the lanes' conditions.
            obstacles.update(slot for slot in step.inputs if not slot.aval.shape)
        if step.name == "gather" and 1 < size <= _FITS_IN_CACHE:  # It would compute its operands lane by lane.
            obstacles.update(slot.memory for slot in step.inputs)
        if step.name in ("reduce_min", "reduce_max") and step.inputs[0].aval.size <= _FITS_IN_CACHE:
            obstacles.add(step.inputs[0])  # LLVM would merge a select into the reduction, and not know it for one.
        if step.name == "dynamic_update_slice" and step.inputs[0] in filled:  # XLA would make a pad of this.
            obstacles.add(step.inputs[0])
    return obstacles


def stored_slots(graph: Graph) -> set[Slot]:
    """The values that end up in memory as they are."""
    sinks = (step for step in graph.steps if step.overwrites() or not _fuses_inputs(step))
    return {slot.memory for slots in (graph.outputs, *(step.inputs for step in sinks)) for slot in slots}


def _fuses_inputs(step: Step) -> bool:
    return not (step.bodies or step.name in (FENCE, "sort", "ffi_call") or step.equation.effects)


def _is_fusible(step: Step) -> bool:
    is_root = step.overwrites() or step.name.startswith("reduce_")
    return _fuses_inputs(step) and not is_root and len(step.outputs) == 1
