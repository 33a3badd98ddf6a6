import contextlib
import io
import sys

import jax
import numpy as np
import pytest
from support import paging_everything, start

import taijax as ti
from taijax.runtime import program


@pytest.fixture(params=["whole", "paged"])
def kept(request):
    with paging_everything() if request.param == "paged" else contextlib.nullcontext():
        yield request.param


@pytest.fixture(params=["ref", "numpy"])
def eager(request):
    """For what `jax` would spend seconds compiling, and does no differently."""
    start(request.param)
    return request.param


def scalars_held():
    return sum(np.prod(x.shape) * x.element.size for x in program.current().sparse_memories.values())


def test_memory_follows_the_active_blocks(engine):
    x = ti.field(ti.i32)
    blocks = ti.root.pointer(ti.ij, 8192)
    blocks.dense(ti.ij, 8).place(x)

    @ti.kernel
    def scatter() -> int:
        for n in range(40):
            x[n * 1601, 65535 - n * 977] = n
        total = 0
        for i, j in x:
            total += x[i, j] + 1000
        return total

    assert scatter() == 40 * 64 * 1000 + 780
    assert (x[1601, 65535 - 977], x[5, 5], x.shape) == (1, 0, (65536, 65536))
    assert scalars_held() < 65536**2 / 100


def test_a_pool_grows_and_a_launch_still_happens_once(engine, capsys):
    with paging_everything():
        x, launches = ti.field(ti.i32), ti.field(ti.i32, ())
        ti.root.pointer(ti.i, 8).pointer(ti.i, 8).dense(ti.i, 2).place(x)

    @ti.kernel
    def spread(count: int, seen: ti.types.ndarray()) -> int:
        launches[None] += 1
        print("once")
        for i in range(count):
            x[i] += i
            seen[i] += x[i]
        return launches[None]

    seen = np.zeros(100, np.int32)
    assert spread(100, seen) == 1 and capsys.readouterr().out == "once\n"
    assert seen.tolist() == x.to_numpy()[:100].tolist() == list(range(100))
    with pytest.raises(ti.UndefinedBehaviour, match="outside shape"):
        spread(129, np.zeros(129, np.int32))


def test_blocks_that_were_given_up_are_used_again():
    ti.init(backend="numpy")
    with paging_everything():
        x = ti.field(ti.i32)
        ti.root.pointer(ti.i, 16).pointer(ti.i, 16).dense(ti.i, 64).place(x)
    x[16383] = 5

    @ti.kernel
    def move(to: int):
        ti.deactivate(x.parent(2), to - 1)
        x[64 * to] = to

    for to in range(1, 100):
        move(to)
    assert np.flatnonzero(x.to_numpy()).tolist() == [64 * 99, 16383] and scalars_held() < 2000


def test_lists_of_structs(eager, kept):
    pair = ti.types.struct(key=ti.i32, at=ti.math.vec2)
    x = pair.field()
    ti.root.pointer(ti.i, 4).dynamic(ti.j, 9, chunk_size=2).place(x, offset=(-1, 0))

    @ti.kernel
    def gather(count: int) -> int:
        x[0].deactivate()
        for n in range(count):
            x[n % 2].append(pair(n, [n, 1]))
        return x[0].length() * 10 + x[1].length()

    assert (gather(5), gather(5)) == (32, 34)
    assert sorted(x.key.to_numpy()[2]) == [0] * 5 + [1, 1, 3, 3] and x.at.to_numpy()[..., 1].sum() == 7
    with pytest.raises(ti.UndefinedBehaviour, match=r"is full: it holds 9 elements.*\[mem.capacity\]"):
        gather(12)
    assert x.at.to_numpy()[2, :, 1].tolist() == [1] * 9


def test_whole_fields_are_read_and_written_only_where_active(eager, kept):
    x, other = ti.Vector.field(2, ti.f32), ti.Vector.field(2, ti.f32, 8)
    ti.root.pointer(ti.i, 4).bitmasked(ti.i, 2).place(x, offset=3)
    x[4].y, x[9] = 1, [2, 3]
    is_active = np.isin(np.arange(8), [1, 6])[:, None]
    x.from_numpy(given := np.arange(16).reshape(8, 2))
    assert (x.to_numpy() == given * is_active).all()
    other.copy_from(x)
    x.fill([4, 5])
    assert (np.asarray(x.to_jax()) == [4, 5] * is_active).all()
    x.copy_from(other)
    assert (x.get_scalar_field(1).to_numpy() == given[:, 1] * is_active[:, 0]).all() and ti.sparse.usage(x) == 0.25


def rollout():
    """Mass goes to a grid that is cleared at each step, and only the cells that got some count."""
    mass, loss, grid = ti.field(float, 3, needs_grad=True), ti.field(float, (), needs_grad=True), ti.field(float)
    blocks = ti.root.pointer(ti.i, 16)
    blocks.dense(ti.i, 2).place(grid, grid.grad)

    @ti.kernel
    def deposit(step: int):
        for p in mass:
            grid[9 * p + step] += mass[p] * (step + 1)

    @ti.kernel
    def measure():
        for i in grid:
            loss[None] += (grid[i] + grid[i + 2] + 1) ** 2

    def step(number):
        blocks.deactivate_all()
        deposit(number)
        measure()

    mass.from_numpy(np.array([1, 2, 3]))
    return mass, loss, grid, blocks, step


GRADIENT = [2 * (m + 1) + 4 * (2 * m + 1) for m in (1, 2, 3)]


def test_a_tape_goes_through_activation_and_growth(engine, kept):
    mass, loss, grid, _, step = rollout()
    with ti.ad.Tape(loss):
        step(0)
        step(1)
    assert mass.grad.to_numpy().tolist() == GRADIENT
    assert grid.grad[30] == grid.grad[2] == 0 and grid[10] == 4


def test_kernel_grad_of_a_loop_over_active_cells(engine):
    x, loss = ti.field(float, needs_grad=True), ti.field(float, (), needs_grad=True)
    ti.root.pointer(ti.i, 4).dense(ti.i, 2).place(x)
    ti.root.lazy_grad()

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += x[i] ** 2 + x[i]

    x[5], loss.grad[None] = 3, 1
    measure.grad()
    assert x.grad.to_numpy().tolist() == [0, 0, 0, 0, 1, 7, 0, 0]


def test_kernel_grad_does_not_launch_the_kernel(eager, kept):
    mass, _, grid, _, _ = rollout()

    @ti.kernel
    def deposit():
        for p in mass:
            grid[9 * p] += mass[p] ** 2

    deposit()
    grid.grad[18] = 1
    deposit.grad()
    assert (mass.grad[2], grid[18]) == (6, 9)


def test_a_loop_that_only_reads_leaves_a_jitted_function_valid():
    start("numpy")
    x = ti.field(float)
    ti.root.pointer(ti.i, 4).dense(ti.i, 2).place(x)
    x[5] = 3

    @ti.kernel
    def total(scale: float) -> float:
        found = 0.0
        for i in x:
            found += scale * x[i]
        return found

    jitted = jax.jit(ti.functional(total))
    assert (jitted(2.0), total(1), jitted(3.0)) == (6, 3, 9)
    x[0] = 0
    with pytest.raises(Exception, match="has been written since"):
        jitted(2.0).block_until_ready()


def test_inside_a_functional_function_blocks_must_be_reserved():
    start("jax")
    with paging_everything():
        mass, loss, grid, blocks, step = rollout()

    @ti.functional
    def total(masses):
        mass.from_jax(masses)
        grid[31] = grid[30] + 1
        ti.repeat(2, step)
        return loss[None]

    with pytest.raises(ti.UndefinedBehaviour, match=r"run out of blocks.*reserve\(blocks\)"):
        total(jax.numpy.ones(3))
    blocks.reserve(8)
    assert jax.grad(total)(jax.numpy.array([1.0, 2, 3])).tolist() == GRADIENT


def test_tools_speak_of_the_field_and_not_of_its_pages(eager, kept, monkeypatch, capsys):
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 8).dense(ti.i, 2).place(x)

    @ti.kernel
    def shift():
        for i in range(10, 12):
            x[i + 1] = x[i] + 1
        breakpoint()

    trace = ti.trace(shift)
    assert "this reads 1 from x[11]" in str(trace.mistakes[0]) and '"name":"x"' in trace.html()
    if eager == "numpy":
        monkeypatch.setattr(sys, "stdin", io.StringIO("p x[12], ti.is_active(x.parent(2), 6)\nclear\nc\n"))
        shift()
        assert "(2, 1)" in capsys.readouterr().out


def test_refusals():
    ti.init(backend="ref")
    x, y = ti.field(float), ti.field(float)
    builder = ti.FieldsBuilder()
    blocks = builder.pointer(ti.i, 4)
    blocks.dense(ti.i, 2).place(x)
    with pytest.raises(RuntimeError, match="same sparse SNodes"):
        ti.root.dense(ti.i, 8).place(y.grad), blocks.dense(ti.i, 2).place(y)
    with pytest.raises(RuntimeError, match="one axis"):
        blocks.dynamic(ti.i, 4)
    x[1] = 1
    with pytest.raises(RuntimeError, match="once it has been used"):
        blocks.place(ti.field(int))
    with pytest.raises(RuntimeError, match="cannot be shared"):
        x.to_numpy(copy=False)

    @ti.kernel
    def call(function: ti.template(), node: ti.template(), index: ti.template()):
        function(node, index)

    for function, node, index, says in [
        (ti.is_active, x.parent(), 0, "takes a pointer, bitmasked or dynamic SNode"),
        (ti.length, blocks, 0, "takes a dynamic SNode"),
        (ti.activate, blocks, (0, 1), "takes 1 indices, not 2"),
        (ti.activate, blocks, 4, r"index \(4,\) is outside shape \(4,\) of a pointer SNode"),
    ]:
        with pytest.raises(Exception, match=says):
            call(function, node, index)
    builder.finalize().destroy()
    assert not scalars_held()
    with pytest.raises(Exception, match="destroyed"):
        call(ti.activate, blocks, 0)
