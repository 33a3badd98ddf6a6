"""Arrays of other libraries, packs of arguments, and views."""

import dataclasses
from typing import Final

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import executables, start

import taijax as ti


class Foreign:
    """A mutable array that speaks only DLPack, in its current version or in the one that has no read-only flag."""

    def __init__(self, array, is_current):
        self.array, self.is_current = array, is_current
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, *, stream=None, **newer):
        if newer and not self.is_current:
            raise TypeError("unexpected keyword")
        return self.array.__dlpack__(**newer)

    def __setitem__(self, key, value):
        self.array[key] = value


class OnAnotherDevice:
    """What taijax uses of a tensor on a GPU."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        raise BufferError("not on the CPU")

    def __dlpack_device__(self):
        return 2, 0

    def detach(self):
        return self

    def cpu(self):
        return self

    def clone(self):
        return Foreign(self.array.copy(), True)

    def copy_(self, other, blocking):
        self.array[...] = other.array


@ti.kernel
def add_into(a: ti.types.ndarray(), b: ti.types.ndarray()):
    for i in a:
        a[i] += 1
        a[i] += b[i]


@pytest.mark.parametrize("wrap", [lambda x: Foreign(x, True), lambda x: Foreign(x, False), OnAnotherDevice])
def test_dlpack_arrays_change_in_place(engine, wrap):
    whole = np.arange(6, dtype=np.int64) << 40
    add_into(wrap(whole[::2]), wrap(np.full(3, 10)))
    assert (whole & 255).tolist() == [11, 0, 11, 0, 11, 0]
    twice = wrap(small := np.float32([1, 2]))
    add_into(twice, twice)
    assert small.tolist() == [4, 6]


def test_jax_arrays_are_read_but_never_written(engine):
    given, out = jnp.arange(3.0), np.zeros(3, np.float32)
    add_into(out, given)
    with pytest.raises(ValueError, match="read-only"):
        add_into(given, out)
    assert (out.tolist(), given.tolist()) == ([1, 2, 3], [0, 1, 2])


@pytest.mark.parametrize("kind", [ti.f32, ti.i64, ti.types.vector(3, ti.f64), ti.types.matrix(5, 5, ti.u8)])
def test_jax_conversions_never_share(engine, kind):
    field = ti.field(kind, 40_000)

    @ti.kernel
    def bump():
        for i in field:
            field[i] += 1

    with jax.enable_x64(True):
        given = jnp.full(field.to_numpy().shape, 2**40 if kind is ti.i64 else 3)
    field.from_jax(given)
    bump()
    taken = field.to_jax()
    bump()
    assert taken.dtype == kind.dtype.numpy
    np.testing.assert_array_equal(np.asarray(taken), np.asarray(given) + 1)
    np.testing.assert_array_equal(field.to_numpy(), np.asarray(given) + 2)


@pytest.mark.parametrize("create", [ti.field, ti.ndarray])
def test_shared_memory_works_both_ways(engine, create):
    x = create(ti.math.vec2, 3)

    @ti.kernel
    def double(a: ti.Tensor):
        for i in a:
            a[i] *= 2

    x.fill(1)
    double(x)
    view, other = x.to_numpy(copy=False), np.asarray(x.to_numpy(copy=False))
    view[1] = 5, 6
    x[2] = 7, 8
    double(x)
    assert view.tolist() == other.tolist() == x.to_numpy().tolist() == [[4, 4], [10, 12], [14, 16]]


def test_element_patterns(engine):
    @ti.kernel
    def total(a: ti.types.ndarray(ti.types.vector(), 1), b: ti.types.NDArray[ti.math.vec3]) -> ti.f64:
        return a[0].sum() + b[1].z

    assert total(np.ones((2, 5), np.int8), np.full((2, 3), 0.1)) == 5.1  # The arrays keep their own scalar types.
    with pytest.raises(ValueError, match=r"any\[any\] is needed here, not of f32\[2, 2\]"):
        total(ti.ndarray(ti.math.mat2, 1), np.ones((2, 3)))


def test_clamped_indices(form):
    @ti.kernel
    def k(a: ti.types.ndarray(boundary="clamp"), b: ti.types.ndarray(ti.math.ivec2, boundary="clamp"), far: int):
        for i, j in ti.ndrange(2, 70):
            b[i, j] = a[i - far, j + 1], a[i + far, j - 1]
        b[far, -far][far] = -1

    a, b = np.arange(140, dtype=np.int32).reshape(2, 70), np.zeros((2, 70, 2), np.int32)
    k(a, b, 9)
    padded = np.pad(a, 1, "edge")
    expected = np.stack([np.tile(padded[0, 2:], (2, 1)), np.tile(padded[-1, :-2], (2, 1))], -1)
    expected[1, 0, 1] = -1
    np.testing.assert_array_equal(b, expected)


def test_argpacks(engine):
    Scale = ti.types.argpack(by=ti.f32, shift=ti.math.vec2)
    Job = ti.types.argpack(data=ti.types.ndarray(), scale=Scale, count=ti.template())

    @ti.kernel
    def k(job: Job):
        for i in ti.static(range(job.count)):
            job.data[i] = job.data[i] * job.scale.by + job.scale.shift.y

    job = Job(np.ones(3, np.float32), Scale(by=2, shift=[0, 1]), 2)
    k(job)
    job.scale.by = 10
    k(job)
    assert job.data.tolist() == [31, 31, 1]
    job.scale.by = "ten"
    with pytest.raises(TypeError, match="argument 'job': member 'scale': member 'by'"):
        k(job)


@dataclasses.dataclass(frozen=True)
class Grid:
    cells: ti.types.NDArray[ti.i32, 1]
    halo: ti.types.NDArray[ti.i32, 1] | None

    @ti.func
    def at(self, i):
        return self.cells[i] + (self.halo[i] if ti.static(self.halo is not None) else 0)


@dataclasses.dataclass
class State:
    grid: Grid
    out: ti.Tensor
    gain: int
    repeats: Final[int]


def test_python_dataclasses(engine):
    @ti.func
    def gained(state: State, i):
        return state.gain * state.grid.at(i)

    @ti.kernel(fastcache=True)
    def k(state: State):
        for i in state.out:
            for _ in ti.static(range(state.repeats)):
                state.out[i] += gained(state, i)

    cells = np.int32([1, 2])
    state = State(Grid(cells, None), ti.field(int, 2), 3, 1)
    k(state)
    assert state.out.to_numpy().tolist() == [3, 6]
    state.grid, state.out, state.repeats = Grid(cells, cells), ti.tensor(int, 2), 2
    k(state)
    assert state.out.to_numpy().tolist() == [12, 24]
    with pytest.raises(TypeError, match="a State is needed here, not Grid"):
        k(state.grid)


def test_members_of_an_object_are_read_again_at_each_call():
    @ti.data_oriented
    class Buffers:
        def __init__(self, n):
            self.old, self.new = ti.ndarray(int, n), ti.ndarray(int, n)

    @ti.data_oriented(template_primitives=False)
    class Simulation:
        def __init__(self):
            self.buffers, self.step, self.itself = Buffers(3), 1, self

        @property
        def newest(self):
            return self.buffers.new

        @ti.kernel
        def advance(self):
            for i in self.buffers.old:
                self.newest[i] = self.buffers.old[i] + self.step

    start("jax")
    simulation = Simulation()
    buffers = simulation.buffers
    with executables() as compiled:
        for simulation.step in 1, 10, 100:
            simulation.advance()
            buffers.old, buffers.new = buffers.new, buffers.old
    assert (buffers.old.to_numpy().tolist(), len(compiled)) == ([111] * 3, 1)
    simulation.buffers = Buffers(5)
    simulation.advance()
    assert simulation.newest.to_numpy().tolist() == [100] * 5


def test_a_live_member_is_known_by_its_path(engine):
    @ti.data_oriented
    class Owner:
        @ti.kernel
        def bump(self, uses_late: ti.template()):
            self.listed[0][0] += 1
            if ti.static(uses_late):
                self.late[0] += 10

    owner, first, second = Owner(), ti.ndarray(int, 1), ti.ndarray(int, 1)
    owner.listed, owner.unused, owner.late = [first], first, None
    owner.bump(False)
    owner.unused, owner.late = None, first
    owner.bump(True)
    owner.listed = [second]
    owner.bump(True)
    assert (first[0], second[0]) == (22, 1)
    del owner.late
    with pytest.raises(ti.TaichiCompilationError, match="no attribute 'late'"):
        owner.bump(True)


def test_live_members_may_change_their_kind_or_part_ways():
    @ti.data_oriented(template_primitives=False)
    class Box:
        def __init__(self, value):
            self.a, self.scale = ti.ndarray(int, 1), 1
            self.a.fill(value)

    @ti.func
    def digits(p: ti.template(), q: ti.template()):
        return (10 * p.a[0] + q.a[0]) * q.scale

    @ti.kernel
    def k(pair: ti.template()) -> float:
        return digits(pair.left, pair.right)

    start("ref")
    pair = Box(0)
    pair.left = pair.right = Box(1)
    found = [k(pair)]
    pair.right = Box(2)
    for pair.right.scale in 1, np.float64(0.5), np.int8(3), 1:
        found.append(k(pair))
    for pair.left.a in ti.field(int, 1), Box(7).a:
        found.append(k(pair))
    assert found == [11, 12, 6, 36, 12, 2, 72]


def test_arrays_that_cannot_be_written(engine):
    @ti.kernel
    def k(rows: ti.types.ndarray(ti.math.vec2), cells: ti.types.ndarray(), writes: ti.template()) -> float:
        if ti.static(writes):
            rows[0] += 1
        return rows[1].x + cells[1, 1]

    a = np.float32([[1, 2], [3, 4]])
    assert k(a, a, False) == 7
    with pytest.raises(TypeError, match="'rows' is written, so it cannot also be passed with another element type"):
        k(a, a, True)
    with pytest.raises(ValueError, match="elements share memory"):
        k(np.lib.stride_tricks.as_strided(a, (2, 2), (4, 4)), a.copy(), True)
    assert a.tolist() == [[1, 2], [3, 4]]


def test_no_tracer_gets_into_a_field(engine):
    field, constant = ti.field(float, 40_000), jnp.ones(40_000)

    @ti.kernel
    def bump():
        field[0] += 1

    with pytest.raises(ti.TaichiRuntimeTypeError, match="functional"):
        jax.jit(field.from_jax)(constant)
    jax.jit(lambda: field.from_jax(constant))()
    bump()
    assert field.to_numpy().sum() == 40_001


def test_views(form):
    data = ti.ndarray(int, 80)

    @ti.kernel
    def k(view: ti.BufferView[ti.i32], inner: ti.BufferView):
        for i in view:
            view[i] = i + 1
        tail = inner[1:]
        for i in range(tail.size):
            tail[i] += 100

    k(data[5:75], data[5:75].subview(68, 2))
    assert data.to_numpy().tolist() == [0] * 5 + [*range(1, 70), 170] + [0] * 5


def test_nothing_outside_a_view_is_touched(engine):
    data = ti.ndarray(int, 4)

    @ti.kernel
    def k(view: ti.BufferView[int] | None, at: int):
        if ti.static(view is not None):
            view[at] = 1

    k(None, 0)
    with pytest.raises(ti.UndefinedBehaviour, match="outside the view"):
        k(data[1:3], 2)
        ti.sync()
    with pytest.raises(ValueError, match="3 elements from 2 does not fit in 4"):
        ti.BufferView(data, 2, 3)
    assert not data.to_numpy().any()


def test_a_kernel_follows_a_field_whose_memory_is_shared_after_its_first_launch(engine):
    x = ti.field(int, 2)

    @ti.kernel
    def increment():
        x[0] += 1

    increment()
    shared = x.to_numpy(copy=False)
    increment()
    assert shared[0] == x[0] == 2
