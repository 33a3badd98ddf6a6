"""Placing fields, freeing them, and sorting and scanning them."""

import gc
import weakref

import numpy as np
import pytest
from support import FORMS, executables, start

import taijax as ti


def test_nested_nodes_and_rescaled_indices(engine):
    fine, coarse = ti.field(int), ti.field(int)
    block = ti.root.dense(ti.ij, (2, 3))
    block.dense(ti.j, 2).dense(ti.i, 4).place(fine)
    block.place(coarse)

    @ti.kernel
    def k():
        for at in ti.grouped(fine):
            coarse[ti.rescale_index(fine, block, at)] += 1

    k()
    assert (fine.shape, fine.parent(3), coarse.to_numpy().tolist()) == ((8, 6), block, [[8] * 3] * 2)


def test_components_as_fields(engine):
    v = ti.Vector.field(2, float)
    x, y = v.get_scalar_field(0), v.get_scalar_field(1)
    ti.root.dense(ti.i, 3).place(x)
    with pytest.raises(RuntimeError, match=r"one shape, not \(3,\) and \(4,\)"):
        ti.root.dense(ti.i, 4).place(y)
    ti.root.dense(ti.i, 3).place(y)
    ti.root.lazy_grad()

    @ti.kernel
    def k(part: ti.template()):
        for i in part:
            part[i] += i
            part.grad[i] = 1

    x.fill(5)
    y[1] = 7
    k(y)
    assert v.to_numpy().tolist() == [[5, 0], [5, 8], [5, 2]]
    assert (y.to_numpy().tolist(), v.grad[0].to_list()) == ([0, 8, 2], [0, 1])


def test_a_destroyed_tree_is_freed_and_its_kernels_are_reused():
    start("jax")

    @ti.kernel
    def count() -> int:
        x[0] += 1
        return x[0]

    with executables() as compiled:
        for _ in range(3):
            builder, x = ti.FieldsBuilder(), ti.field(int)
            builder.dense(ti.i, 4).place(x)
            tree = builder.finalize()
            assert (count(), count()) == (1, 2)
            storage = weakref.ref(x.memory.storage)
            tree.destroy()
            gc.collect()
            assert storage() is None
    assert len(compiled) == 1
    for action in count, x.to_numpy, tree.destroy:
        with pytest.raises(ti.TaichiRuntimeError, match="destroyed"):
            action()
    with pytest.raises(ti.TaichiRuntimeError, match="finalized"):
        builder.dense(ti.i, 1)


@pytest.mark.parametrize("form", ["ref", "numpy", "jax", FORMS[-1]])
@pytest.mark.parametrize("dtype", [ti.f32, ti.i64])
def test_sort_and_scan(form, dtype):
    start(form)
    given = np.random.default_rng(0).integers(-9, 9, 101) * (2**40 if dtype is ti.i64 else 1)
    keys, alone = ti.field(dtype, 101, offset=-5), ti.ndarray(dtype, 101)
    values = ti.Struct.field({"at": int, "v": ti.math.vec2}, shape=101)
    for data in keys, alone, values.at:
        data.from_numpy(np.arange(101) if data is values.at else given)
    values.v.from_numpy(np.arange(202).reshape(101, 2))
    ti.algorithms.parallel_sort(keys, values)
    ti.algorithms.parallel_sort(alone)
    order = np.argsort(given, kind="stable")
    assert keys.to_numpy().tolist() == alone.to_numpy().tolist() == sorted(given)
    assert values.at.to_numpy().tolist() == (values.v.to_numpy()[:, 0] / 2).tolist() == order.tolist()

    keys.from_numpy(given)
    ti.algorithms.PrefixSumExecutor(90).run(keys)
    assert keys.to_numpy().tolist() == [*np.cumsum(given[:90]), *given[90:]]
    with pytest.raises(ValueError, match="no prefix of 102"):
        ti.algorithms.PrefixSumExecutor(102).run(keys)
    with pytest.raises(ValueError, match=r"of shape \(101,\)"):
        ti.algorithms.parallel_sort(keys, ti.field(int, 3))
