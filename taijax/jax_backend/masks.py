"""Which lanes are active: a stack with a frame for each `if` and loop around the current statement."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from taijax.ir import nodes as ir
from taijax.jax_backend.lanes import TRUE, Lanes


@dataclass(frozen=True)
class Frame:
    mask: Lanes
    loop: ir.For | ir.While | None = None
    alive: Lanes = TRUE
    """The lanes that have not left the loop. Those that only left this trip are missing from `mask` alone."""


@dataclass(frozen=True)
class Masks:
    frames: tuple[Frame, ...] = ()
    active: Lanes = TRUE
    below: Masks | None = None
    _since: dict[int, Lanes] = field(default_factory=dict, compare=False)
    """Each traced loop or branch starts from a new stack, so what is kept here never leaves its trace."""

    @staticmethod
    def of(frames: tuple[Frame, ...]) -> Masks:
        masks = Masks()
        for frame in frames:
            masks = masks.push(frame)
        return masks

    def push(self, frame: Frame) -> Masks:
        return Masks((*self.frames, frame), self.active & frame.mask, self)

    def pop(self) -> Masks:
        return self.below or self

    def since(self, depth: int) -> Lanes:
        """The mask for assigning a local declared at `depth`. Lanes that were idle even then never read it,
        so they may be overwritten, and a local can stay uniform inside divergent code."""
        if self.below is None or depth >= len(self.frames):
            return TRUE
        if depth not in self._since:
            self._since[depth] = self.below.since(depth) & self.frames[-1].mask
        return self._since[depth]

    def given_any_active(self) -> Masks:
        """Where some lane is known to be active, every uniform mask is true."""
        return Masks.of(tuple(replace(f, mask=TRUE, alive=TRUE) if f.mask.is_uniform else f for f in self.frames))

    @property
    def _loop_depth(self) -> int:
        return max(depth for depth, frame in enumerate(self.frames) if frame.loop)

    @property
    def innermost_loop(self) -> Frame:
        return self.frames[self._loop_depth]

    def with_loop(self, frame: Frame) -> Masks:
        """With another frame for the innermost loop."""
        depth = self._loop_depth
        return Masks.of((*self.frames[:depth], frame, *self.frames[depth + 1 :]))

    def after_jump(self, is_break: bool) -> Masks:
        frame, staying = self.innermost_loop, ~self.since(self._loop_depth)
        alive = frame.alive & staying if is_break else frame.alive
        return self.with_loop(Frame(frame.mask & staying, frame.loop, alive))
