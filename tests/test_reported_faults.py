"""The kinds of fault that have been reported against Taichi. Those of linear algebra are in its own file."""

import itertools
import operator

import numpy as np
import pytest
from support import load

import taijax as ti
from taijax.types.scalar import SCALAR_TYPES


@pytest.mark.parametrize("loop", ["j in a", "j in range(a.shape[0])", "j in ti.ndrange(a.shape[0])", "j in view"])
def test_jumps_in_an_inner_or_serial_loop_over_an_array(form, loop):
    source = f"""
@ti.func
def total(a: ti.template(), view: ti.template(), stop):
    found = 0
    ti.loop_config(serialize=True)
    for {loop}:
        if a[j] % 2:
            continue
        if j >= stop:
            break
        found += a[j]
    return found
@ti.kernel
def k(a: ti.types.ndarray(), view: ti.BufferView, out: ti.types.ndarray()) -> int:
    for i in out:
        out[i] = total(a, view, i)
    return total(a, view, 5)
"""
    a, out = ti.ndarray(int, 8), np.zeros(10, np.int32)
    a.from_numpy(np.arange(8))
    assert load(source)["k"](a, a[:], out) == 6
    assert out.tolist() == [sum(range(0, min(stop, 8), 2)) for stop in range(10)]


@pytest.mark.parametrize("store", ["v[i][1] = 7", "v[i].y = 7", "v[i][n] = 7", "v[i].yx = 7, 1", "v[i][1:] += 6"])
@pytest.mark.parametrize("is_serial", [False, True])
def test_a_store_is_seen_by_every_later_read_and_no_earlier_one(engine, store, is_serial):
    source = f"""
v, out = ti.Vector.field(2, int, 1), ti.Vector.field(6, int, 1)
v.fill(1)
@ti.kernel
def k(n: int):
    ti.loop_config(serialize={is_serial})
    for i in range(n):
        before = v[0]
        {store}
        out[i] = before.y, v[0].y, v[i][n], v[0].sum(), v[n - 1][1], before.sum()
k(1)
"""
    assert load(source)["out"][0].to_list() == [1, 7, 7, 8, 7, 2]


def test_what_was_read_from_a_local_keeps_its_value(form):
    out = ti.Vector.field(4, int, 70)

    @ti.kernel
    def k():
        for i in out:
            v, s = ti.Vector([i, 2 * i]), ti.Struct(m=ti.Matrix([[i, 0], [0, 1]]))
            low, row, corner = v.x, s.m[0, :], s.m[i % 2, 0]
            if i % 2:
                v, s.m = v * 3, s.m.transpose() + 1
            v = v + 1
            out[i] = low, v.x, row.x, corner

    k()
    assert out.to_numpy().tolist() == [[i, i * (3 if i % 2 else 1) + 1, i, 0 if i % 2 else i] for i in range(70)]


@pytest.mark.parametrize("dtype", SCALAR_TYPES)
def test_every_way_in_keeps_all_the_bits(engine, dtype):
    value = dtype.round(0.1) if dtype.is_float else dtype.highest
    holders = [ti.field(dtype, 2), ti.ndarray(dtype, 2), ti.Vector.field(2, dtype, 2)]
    holders.append(ti.Struct.field({"x": dtype}, shape=2))
    for holder in holders:
        holder.fill(value)
    holders[0][1], holders[2][1] = value, [value, value]
    arrays = [holder.to_numpy() for holder in holders[:3]] + [holders[3].x.to_numpy()]
    assert {x for array in arrays for x in array.ravel().tolist()} == {value}


@pytest.mark.parametrize(
    ("dtype", "numbers"), [("i32", [-7, 2, 7, -2]), ("u32", [2**32 - 3, 2**31 + 1, 7]), ("u64", [2**64 - 3, 2**63, 7])]
)
def test_division_is_the_same_on_constants_locals_and_arguments(engine, dtype, numbers):
    for symbol, function in ("//", operator.floordiv), ("%", operator.mod):
        pairs = list(itertools.permutations(numbers, 2))
        lines = [
            f"    a, b = T({a}), T({b})\n    out[{k}] = T({a}) {symbol} T({b}), a {symbol} b, "
            f"(a + zero) {symbol} b, a {symbol} (b + zero)\n"
            for k, (a, b) in enumerate(pairs)
        ]
        names = load(
            f"T = ti.{dtype}\nout = ti.Vector.field(4, T, {len(pairs)})\n@ti.kernel\ndef k(zero: T):\n{''.join(lines)}"
        )
        names["k"](0)
        assert names["out"].to_numpy().tolist() == [[function(a, b)] * 4 for a, b in pairs]
