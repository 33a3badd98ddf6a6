"""What gstaichi and Quadrants add to the language, apart from their kinds of argument."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import load, start

import taijax as ti

Flag = ti.types.NDArray[ti.i32, 0]


def test_every_dialect_imports_with_its_submodules_and_exceptions():
    program = """
import taijax; taijax.alias()
import gstaichi as gs, quadrants as qd, taichi.math as tm
from gstaichi.lang.exception import GsTaichiSyntaxError
from quadrants.algorithms import parallel_sort
from taichi.profiler import print_kernel_profiler_info
from taichi.tools.np2ply import PLYWriter
from taichi.types.primitive_types import f32
import meshtaichi_patcher
assert isinstance(meshtaichi_patcher.load_mesh({0: [[0, 0], [1, 0]], 1: [[0, 1]]}), gs.lang.mesh.MeshInstance)
assert gs is qd is taijax and tm is taijax.math and f32 is qd.f32
assert GsTaichiSyntaxError is qd.QuadrantsSyntaxError is taijax.TaichiSyntaxError
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("imported", "expected"), [("taichi", [3, 1]), ("quadrants", (1, 3))])
def test_a_file_gets_the_conventions_of_the_package_that_it_imports(engine, imported, expected):
    source = f"""
def never_called():
    import {imported}
@ti.pure
@ti.kernel
def k() -> tuple[float, float]:
    return ti.sym_eig(ti.Matrix([[1.0, 0], [0, 3]]))[0]
"""
    assert load(source)["k"]() == expected


def test_exchange_hands_on_every_value(form):
    slots, got = ti.field(int, 3), ti.field(int, 200)

    @ti.kernel
    def k():
        for i in got:
            got[i] = ti.atomic_exchange(slots[i % 3], i + 1)

    k()
    for slot in range(3):
        assert sorted([slots[slot], *got.to_numpy()[slot::3]]) == [0, *range(slot + 1, 201, 3)]


def test_compare_and_swap_has_one_winner(form):
    owner, seen, same = ti.field(int, 3), ti.field(int, 200), ti.Vector.field(2, ti.u8, ())

    @ti.kernel
    def k() -> tuple[int, int, int]:
        firsts, local = 0, 5
        for i in seen:
            seen[i] = ti.atomic_cas(owner[i % 3], 0, (i + 1) * (i % 4 != 0))  # Some would change nothing.
            firsts += ti.atomic_cas(same[None], [0, 7], 1).x == 0  # All want the same value.
        old = ti.atomic_cas(local, 5, 6) + ti.atomic_cas(local, 5, 7)
        return firsts, old, local

    assert k() == [1, 11, 6]
    assert same[None].to_list() == [1, 0]
    for slot in range(3):
        contenders = [i for i in range(slot, 200, 3) if i % 4]
        assert [i + 1 for i in contenders if seen[i] == 0] == [owner[slot]]
        assert set(seen.to_numpy()[slot::3]) == {0, owner[slot]}


def test_a_retry_loop_loses_no_update(form):
    product = ti.field(int, ())

    @ti.kernel
    def k():
        product[None] = 1
        for i in range(1, 70):
            while True:
                old = ti.volatile_load(product[None])
                if ti.atomic_cas(product[None], old, old * i % 71) == old:
                    break

    k()
    assert product[None] == 1  # Wilson's theorem.


def test_do_while_repeats_parallel_loops(form):
    @ti.func(requires_top_level=True)
    def bump(x: ti.template()):
        for i in x:
            x[i] += 1

    @ti.kernel(graph=True)
    def k(x: ti.types.NDArray, draws: ti.types.NDArray, outer: Flag, inner: Flag):
        while ti.graph.do_while(outer):
            inner[()] = 2
            while ti.graph.do_while(inner):
                with ti.graph.parallel_context(), ti.graph.parallel():
                    bump(x)
                inner[()] -= 1
            total = 0
            for i in x:
                total += x[i]
                draws[outer[()] % 4, i] = ti.random(ti.i32)
            outer[()] = 0 if total >= 6 * 70 else outer[()] + 1

    x, draws, outer, inner = np.zeros(70, np.int32), np.zeros((4, 70), np.int32), *(ti.ndarray(int, ()) for _ in "oi")
    k(x, draws, outer, inner)  # It runs once even though the flag starts at zero.
    assert x.tolist() == [6] * 70
    assert len(np.unique(draws[:3])) == 210


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("if flag[()]:\n        while ti.graph.do_while(flag): pass", "cannot stand inside"),
        ("while ti.graph.do_while(flag): break", "cannot `break`"),
        ("while ti.graph.do_while(1): pass", "takes an ndarray"),
        ("for i in range(2): top()", "top cannot be called inside"),
    ],
)
def test_misplaced_structure(body, cause):
    start("ref")
    source = f"@ti.func(requires_top_level=True)\ndef top(): pass\n@ti.kernel\ndef k(flag: Flag):\n    {body}\n"
    with pytest.raises(ti.TaichiCompilationError, match=cause):
        load(source, Flag=Flag)["k"](ti.ndarray(int, ()))


def test_orders_and_choices_of_loop(engine, capsys):
    @ti.kernel
    def k(n: int, unrolls: ti.Template):
        ti.loop_config(serialize=True, name="ordered")
        for i, j in ti.ndrange(2, (1, n), axes=(1, 0)):
            print(i, j, end=";")
        for i, j in ti.static(ti.ndrange(2, 2, axes=(1, 0))) if ti.static(unrolls) else ti.ndrange(1, n):
            print(i, j, end=",")

    k(3, True)
    k(1, False)
    assert capsys.readouterr().out == "0 1;1 1;0 2;1 2;0 0,1 0,0 1,1 1," + "0 0,"


@pytest.mark.parametrize("backend", list(ti.Backend))
def test_tensors(engine, backend):
    x = ti.tensor(float, (2, 3), backend=backend, layout=(1, 0), needs_grad=True)
    v = ti.Vector.tensor(2, int, 4, backend=backend)

    @ti.kernel
    def k(a: ti.Tensor):
        for i, j in a:
            a[i, j], a.grad[i, j] = i, j

    k(x)
    copy = pickle.loads(pickle.dumps(x))
    x.fill(9)
    assert (copy[1, 2], copy.grad[1, 2], copy.layout, copy.has_grad(), v.has_grad()) == (1, 2, (1, 0), True, False)
    assert isinstance(copy, (ti.Field, ti.Ndarray)[backend]) and ti.wrap(x) is x
    assert [isinstance(v, kind) for kind in (ti.Tensor, ti.VectorTensor, ti.MatrixTensor)] == [True, True, False]


def test_bit_searches(engine):
    masks = np.uint32([0, 1, 0b101100, 0x80000000, 0xF0F0F0F1])
    out = np.zeros((5, 32, 7), np.uint32)

    @ti.kernel
    def k(masks: ti.types.NDArray, out: ti.types.NDArray) -> ti.types.vector(3, int):
        for m, base, offset in ti.ndrange(5, 32, (-3, 4)):
            out[m, base, offset + 3] = ti.math.fns(masks[m], base, offset)
        return [ti.math.ffs(masks[0]), ti.math.ffs(masks[3]), ti.math.ffs(ti.i64(-(2**40)))]

    def expected(mask, base, offset):
        positions = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
        found = [p for p in positions if mask >> p & 1][max(0, abs(offset) - 1) :]
        return found[0] if found else 0xFFFFFFFF

    assert k(masks, out).to_list() == [0, 32, 41]
    assert out.tolist() == [[[expected(m, b, o) for o in range(-3, 4)] for b in range(32)] for m in masks.tolist()]
