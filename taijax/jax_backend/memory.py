"""Loads, stores and atomics on the places that lanes share: buffers, and locals from outside the loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from taijax.ir import nodes as ir
from taijax.ir.ops import ON_BITS
from taijax.jax_backend.address import Address, Window
from taijax.jax_backend.engine import Engine, Update, combine
from taijax.jax_backend.lane_ops import Array, identity
from taijax.jax_backend.lanes import TRUE, Lanes, constant, select
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.routines import Stack
from taijax.jax_backend.sharing.nodes import Partial
from taijax.jax_backend.tile import Tile
from taijax.types.scalar import ScalarType, u1

Plane = tuple[ir.Root, int]

_MOST_PENDING = 36  # The time to compile their loop grows faster than their number.
_SPARES = 16  # So that lanes do not wait for one another.


def candidates(component: Lanes, count: int) -> range:
    """The components that a run-time component number may name."""
    return range(max(0, component.low), min(count, component.high + 1))


def pick(component: Lanes, count: int, dtype: ScalarType, get: Callable[[int], Lanes]) -> Lanes:
    """`get(component)` in each lane, or zero where there is no such component."""
    picked = constant(0, dtype)
    for k in candidates(component, count):
        picked = select(component.equals(k), get(k), picked)
    return picked


class Memory:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.layouts: dict[ir.Root, Layout] = {}
        self.leads: dict[ir.Root, Lanes] = {}
        """Where the borrowed arrays start in their planes."""
        self.keeps_to_its_own = True
        """Whether it has managed what `worker` asks for, which takes margins in general."""
        self.planes: dict[Plane, Array] = {}
        self.pending: list[Update] = []
        """Scatters wait until their plane is needed, so that many share one loop over the lanes."""
        self.note: Callable[[str], None] = lambda _: None
        """Says something about the current statement."""
        self.working = TRUE
        """The lanes of the tile that have an iteration, which are nearly all."""
        self.worker: Lanes | None = None
        """Which thread this is, if others are running. A lane that is masked off must then not even write back
        what it finds at an address that may be theirs."""

    def attach(self, root: ir.Root, layout: Layout, planes: Sequence[Array]) -> None:
        self.layouts[root] = layout
        self.planes.update(((root, k), plane.reshape(-1)) for k, plane in enumerate(planes))

    def engine_for(self, root: ir.Root) -> Engine:
        """The one that can gather from its planes and scatter to them."""
        return self.engine

    def planes_of(self, root: ir.Root) -> list[Array]:
        return [self.plane((root, k)) for k in range(self.layouts[root].plane_count)]

    def plane(self, key: Plane) -> Array:
        if any(update.plane == key for update in self.pending):
            self.flush()
        return self.planes[key]

    def flush(self) -> None:
        if self.pending:
            self.engine.scatter(self.planes, self.pending)
            self.pending = []

    def address(self, root: ir.Root, index: Sequence[Lanes], tile: Tile) -> Address:
        offset = root.offset if isinstance(root, ir.Buffer) else (0,) * len(index)
        layout, coordinates = self.layouts[root], [at - by if by else at for at, by in zip(index, offset)]
        return Address(coordinates, layout.shape, tile, layout.margin, self.leads.get(root))

    def _scalar(self, root: ir.Root, element: Address, component: Lanes) -> tuple[Plane, Address]:
        layout = self.layouts[root]
        if isinstance(root, Stack):  # Lanes last, so that those at one depth make a window.
            return (root, 0), Address([component, *element.coordinates], (root.type.size, *layout.shape), element.tile)
        if layout.is_stacked:
            coordinates = [*element.coordinates, component]
            return (root, 0), Address(coordinates, layout.plane_shape, element.tile, layout.margin, element.lead)
        return (root, component.low), element

    def _is_direct(self, root: ir.Root, component: Lanes) -> bool:
        return self.layouts[root].is_stacked or component.known in range(root.type.size)

    def load(self, root: ir.Root, element: Address, component: Lanes) -> Lanes:
        """A lane whose address is outside gets zero."""
        dtype = root.type.dtype
        if not self._is_direct(root, component):
            return pick(component, root.type.size, dtype, lambda k: self.load(root, element, constant(k)))
        key, address = self._scalar(root, element, component)
        if address.inside.known == 0 or 0 in address.shape:
            return constant(0, dtype)
        engine, plane = self.engine_for(root), self.plane(key)

        def read(window: Window) -> Lanes:
            return Lanes(window.to_lanes(engine, window.read_inner(engine, plane)), dtype)

        if address.window:
            found = read(address.window)
        elif address.alternatives:
            found = read(address.alternatives[-1][2])
            for holds, _, window in address.alternatives[-2::-1]:
                found = select(holds, read(window), found)
        else:
            data = address.strided(engine, plane)
            self.note("reads lane by lane: " + ("a gather" if data is None else "the addresses are a stride apart"))
            found = Lanes(engine.gather(plane, address.in_plane(address.flat).data) if data is None else data, dtype)
        return select(address.inside, found, constant(0, dtype))

    def write(
        self,
        root: ir.Root,
        element: Address,
        component: Lanes,
        mask: Lanes,
        op: str | None,
        value: Lanes,
        keep_old: bool,
    ) -> Lanes:
        """Store, or combine with an atomic `op`, where `mask` holds and the address is inside.

        With `keep_old`, the result is what each lane found there.
        """
        dtype = root.type.dtype
        if not self._is_direct(root, component):

            def write_to(k: int) -> Lanes:
                return self.write(root, element, constant(k), mask & component.equals(k), op, value, keep_old)

            return pick(component, root.type.size, dtype, write_to)
        return self._write_at(*self._scalar(root, element, component), mask, op, value, keep_old)

    def _write_at(
        self, key: Plane, address: Address, busy: Lanes, op: str | None, value: Lanes, keep_old: bool
    ) -> Lanes:
        dtype, tile, mask = value.dtype, address.tile, busy & address.inside
        if mask.known == 0 or 0 in address.shape:
            return constant(0, dtype)
        if op and dtype is u1:
            op = ON_BITS.get(op, op)
        if address.lead and self.worker and not (tile.sizes and address.is_always_inside):
            self.keeps_to_its_own = False
        window, is_exact = address.window, self.worker is not None and address.margin > 0
        if window and math.prod(window.lanes) == tile.count:
            if is_exact:
                return self._write_own_window(key, address, window, mask, op, value, keep_old)
            return self._write_window(key, window, mask, op, value)
        if window and not keep_old and (op or value.is_uniform):
            mask, op, value = self._merged(tile, window, mask, op, value)
            if is_exact:
                return self._write_own_window(key, address, window, mask & address.inside, op, value, keep_old)
            return self._write_window(key, window, mask, op, value)
        if op and not (window or keep_old) and address.alternatives:
            for holds, alternative, _ in address.alternatives:
                self._write_at(key, alternative, mask & holds, op, value, keep_old)
                mask &= ~holds
            return constant(0, dtype)
        return self._scatter(key, address, busy, op, value, keep_old)

    def _scatter(
        self, key: Plane, address: Address, busy: Lanes, op: str | None, value: Lanes, keep_old: bool
    ) -> Lanes:
        tile, flat, dtype, mask = address.tile, address.flat, value.dtype, busy & address.inside
        self.note("lanes take turns, as the atomic's result is used" if keep_old else "writes lane by lane: a scatter")
        if address.margin:
            flat, mask = select(mask, flat, self._spare(address) + (tile.lane(self.engine) & _SPARES - 1)), TRUE
        elif address.lead:
            flat = address.in_plane(flat if address.is_always_inside else select(mask, flat, constant(0)))
        update = Update(key, op, *(tile.spread(lanes).reshape(-1) for lanes in (flat, mask, value)))
        if busy.data.shape and busy is not self.working:
            update = update._replace(busy=tile.spread(busy).reshape(-1))
        if not keep_old:
            if len(self.pending) == _MOST_PENDING:
                self.flush()
            self.pending.append(update)
            return constant(0, dtype)
        self.planes[key], old = self.engine_for(key[0]).exchange(self.plane(key), update)
        return Lanes(old.reshape(tile.shape), dtype)

    def _spare(self, address: Address) -> Lanes:
        """The first of the cells in the margin where writes go that are masked off."""
        return constant(0) if self.worker is None else self.worker * _SPARES % address.margin

    def _write_own_window(
        self, key: Plane, address: Address, window: Window, mask: Lanes, op: str | None, value: Lanes, keep_old: bool
    ) -> Lanes:
        """What a lane points at is its own thread's, so long as each of its coordinates is inside."""
        if not window.lanes:
            window = address.run_from(select(mask, address.flat, self._spare(address)), ())
            return self._write_window(key, window, TRUE, op, value)
        if address.tile.count > address.margin:
            return self._scatter(key, address, mask, op, value, keep_old)
        shared, others = address.stays_in_its_rows()
        if isinstance(key[0], Partial) and others.known != 1:  # If any lane is inside, the rest are in a margin.
            shared, others = mask.any(), TRUE
        window = address.run_from(select(shared & others, window.starts[0], constant(0)), window.lanes)
        old = self._write_window(key, window, mask, op, value)
        if others.known == 1:
            return old
        if keep_old:
            return select(others, old, self._scatter(key, address, mask & ~others, op, value, keep_old))

        def spill(plane: Array) -> Array:
            self.planes[key] = plane
            self._scatter(key, address, mask, op, value, keep_old)
            return self.plane(key)

        self.flush()
        self.planes[key] = self.engine.branch((~others).data, spill, self.planes[key])
        return old

    def compare_and_swap(
        self, root: ir.Root, element: Address, component: Lanes, mask: Lanes, expected: Lanes, desired: Lanes
    ) -> Lanes:
        """Lanes that would change nothing go first. Of the others at an address, the first wins."""
        initial = self.load(root, element, component)
        contends = mask & initial.equals(expected) & ~initial.equals(desired)
        wins = contends & self.write(root, element, component, contends, None, desired, keep_old=True).equals(initial)
        self.write(root, element, component, wins, None, desired, keep_old=False)
        return select(contends & ~wins, self.load(root, element, component), initial)

    def _merged(
        self, tile: Tile, window: Window, mask: Lanes, op: str | None, value: Lanes
    ) -> tuple[Lanes, str | None, Lanes]:
        """One write for each group of lanes that share an address."""
        axes = tuple(axis for axis, size in enumerate(window.lanes or (1,) * len(tile.shape)) if size == 1)

        def reduce(op: str, lanes: Lanes) -> Lanes:
            return Lanes(self.engine.reduce(op, tile.spread(lanes), axes).reshape(window.lanes), lanes.dtype)

        if op is None:
            return mask if mask.is_uniform else reduce("or", mask), None, value
        return (constant(True, u1), op, reduce(op, select(mask, value, Lanes(identity(op, value.dtype), value.dtype))))

    def _write_window(self, key: Plane, window: Window, mask: Lanes, op: str | None, value: Lanes) -> Lanes:
        """No two lanes share an address."""
        engine, plane = self.engine, self.plane(key)
        old = window.read_inner(engine, plane)
        new = combine(op, old, window.to_inner(engine, value.data))
        if mask.known != 1 or not window.is_inner:
            new = engine.xp.where(window.to_inner(engine, mask.data), new, old)
        self.planes[key] = window.write_inner(engine, plane, new)
        return Lanes(window.to_lanes(engine, old), value.dtype)
