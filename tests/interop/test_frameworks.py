"""PyTorch and Paddle themselves. They are large, so `make interop` runs these apart from the other tests."""

import numpy as np
import paddle
import pytest
import torch

import taijax as ti


@ti.kernel
def add_into(a: ti.types.ndarray(), b: ti.types.ndarray()):
    for at in ti.grouped(a):
        a[at] += 1
        a[at] += b[at]


@pytest.mark.parametrize("tensor", [torch.tensor, paddle.to_tensor])
def test_arguments_change_in_place(engine, tensor):
    a = tensor(np.arange(6.0).reshape(2, 3))
    add_into(a, tensor(np.full((2, 3), 0.5)))
    add_into(a, a)
    assert a.tolist() == [[5, 7, 9], [11, 13, 15]]


def test_torch_views_and_leaves(engine):
    whole = torch.zeros(2, 4, requires_grad=True)
    add_into(whole.T[::2], torch.eye(2))
    assert whole.tolist() == [[2, 0, 1, 0], [1, 0, 2, 0]]
    negated = torch.complex(torch.ones(2), torch.ones(2)).conj().imag
    add_into(negated, negated)
    assert negated.tolist() == [0, 0]
    with pytest.raises(ValueError, match="cannot be read as a NumPy array"):
        add_into(whole, whole.bfloat16())


@pytest.mark.parametrize("library", ["torch", "paddle"])
def test_conversions_copy(engine, library):
    field = ti.Struct.field({"v": ti.math.vec2, "n": ti.i64}, shape=2)
    field.fill(3)
    tensors = getattr(field, f"to_{library}")()
    tensors["n"] += 2**40
    assert field[1].n == 3
    getattr(field, f"from_{library}")(tensors)
    tensors["v"] += 1
    assert field[1].to_dict() == {"v": [3, 3], "n": 2**40 + 3}


def test_shared_tensors(engine):
    x = ti.ndarray(float, 2)
    direct, exported = x.to_torch(copy=False), torch.utils.dlpack.from_dlpack(x.to_dlpack())
    direct += 1
    add_into(x, exported)
    assert direct.tolist() == exported.tolist() == [4, 4]
