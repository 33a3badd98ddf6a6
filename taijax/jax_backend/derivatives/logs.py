"""Keeps what a derivative must read after it has been overwritten.

A *stage* is a statement at the top level. Just before one runs, the launch copies the boxes that are at risk to
*logs*, and the derivative reads those. If a load sees writes of its own stage, the derivative repeats them on the log.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass

from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter
from taijax.jax_backend.plain.footprint import Box, Footprints


@dataclass(frozen=True)
class Log:
    buffer: ir.Buffer
    box: Box
    accesses: list[ir.Access]
    """Those that go to it instead."""


class Hazards:
    """`volatile` buffers may also be changed by something else before the derivative runs."""

    def __init__(self, footprints: Footprints, volatile: Container[ir.Root]) -> None:
        self.footprints, self.outline, self.volatile = footprints, footprints.outline, volatile
        self.overwriting = functools.cache(self._overwriting)

    def _overwriting(self, load: ir.Load) -> list[ir.Write]:
        writes = self.outline.writes[load.place.root]
        return [write for write in writes if self.footprints.may_precede(load, write, in_any_iteration=True)]

    def is_at_risk(self, load: ir.Load) -> bool:
        return load.place.root in self.volatile or bool(self.overwriting(load))

    def replayed_for(self, load: ir.Load) -> list[ir.Write]:
        outline = self.outline
        writes = (w for w in outline.writes[load.place.root] if outline.stage(w) is outline.stage(load))
        return [w for w in writes if self.footprints.may_precede(w, load)] if self.is_at_risk(load) else []

    def logs(self, loads: Iterable[ir.Load]) -> dict[ir.Statement, list[Log]]:
        """By stage, for some loads from buffers."""
        plain: dict[ir.Statement, list[ir.Access]] = defaultdict(list)
        replayed: dict[tuple[ir.Statement, ir.Root], dict[ir.Access, None]] = defaultdict(dict)
        for load in filter(self.is_at_risk, loads):
            if writes := self.replayed_for(load):
                replayed[self.outline.stage(load), load.place.root].update(dict.fromkeys([load, *writes]))
            else:
                plain[self.outline.stage(load)].append(load)
        logs: dict[ir.Statement, list[Log]] = defaultdict(list)
        for stage, group in plain.items():
            logs[stage] += [_log(box, held) for box, held in self.footprints.boxes(group, stage)]
        for (stage, _), together in replayed.items():
            logs[stage].append(_log(self.footprints.box(list(together), stage), list(together)))
        return logs


def _log(box: Box, accesses: list[ir.Access]) -> Log:
    return Log(ir.Buffer(f"{box.root.name}.log", box.root.type, (0,) * len(box.axes)), box, accesses)


class Saver(Rewriter):
    """Copies the statements that are `kept`, and fills the logs."""

    def __init__(self, logs: dict[ir.Statement, list[Log]], kept: Container[ir.Statement]) -> None:
        super().__init__()
        self.logs, self.kept = logs, kept

    def statement(self, s: ir.Statement) -> None:
        for log in self.logs.get(s, ()):
            origin = log.box.origin(self)
            with self.over(*log.box.sizes, parallel=True) as point:
                index = [self.apply("add", *pair) for pair in zip(origin, point)]
                self.store(log.buffer, self.load(log.box.root, *index), *point)
        if s in self.kept:
            self.copy(s)


class Redirector(Rewriter):
    """Copies the statements that are `kept`, with their accesses going to the logs."""

    def __init__(self, logs: dict[ir.Statement, list[Log]], kept: Container[ir.Statement]) -> None:
        super().__init__()
        self.logs, self.kept = logs, kept
        self.targets: dict[ir.Statement, tuple[ir.Buffer, list[ir.Value]]] = {}

    def statement(self, s: ir.Statement) -> None:
        for log in self.logs.get(s, ()):
            target = log.buffer, log.box.origin(self)
            self.targets.update((access, target) for access in log.accesses)
        if s not in self.kept:
            return
        if isinstance(s, ir.Access) and s in self.targets:
            log_buffer, origin = self.targets[s]
            index = (self.apply("sub", self.name(at), start) for at, start in zip(s.place.index, origin))
            self.copy(s, place=ir.Place(log_buffer, tuple(index), self.renamed(s.place.component)))
        else:
            self.copy(s)
