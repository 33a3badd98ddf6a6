"""On random kernels, the vectoriser's derivatives, the interpreter's and finite differences agree."""

from unittest import mock

import numpy as np
import pytest
from gradient_generator import SETUP, generate
from hypothesis import given, note, settings
from hypothesis import strategies as st
from support import load, start

import taijax as ti
from taijax.jax_backend.derivatives import history

fewer = settings(max_examples=settings().max_examples // 4)


def prepared(source, form):
    start(form, default_fp=ti.f64)
    names, numbers = load(SETUP + source), np.random.default_rng(1)
    for field in names["fields"]:
        field.from_numpy(numbers.uniform(-1, 1, field.to_numpy().shape))
    return names["kernel"], names["fields"], numbers


def derivatives(source, form):
    kernel, fields, numbers = prepared(source, form)
    with ti.ad.Tape() as tape:
        kernel(7), kernel(7)
    for field in fields:
        field.grad.from_numpy(numbers.uniform(-1, 1, field.to_numpy().shape))
    tape.grad()
    with ti.ad.FwdMode(fields, fields[1], seed=numbers.uniform(-1, 1, fields[1].shape)):
        kernel(7)
    return np.concatenate([x.to_numpy().ravel() for field in fields for x in (field, field.grad, field.dual)])


def agree(form, random, has_short_segments):
    source = generate(random)
    note(source)
    lengths = {"_SERIAL_SHELF": 2, "_LANE_SHELF": 2} if has_short_segments else {"_SEGMENT": history._SEGMENT}
    with mock.patch.multiple(history, **lengths):
        np.testing.assert_allclose(derivatives(source, form), derivatives(source, "ref"), rtol=1e-7, atol=1e-9)


@given(random=st.randoms(use_true_random=True), has_short_segments=st.booleans())
def test_numpy_agrees_with_the_interpreter(random, has_short_segments):
    agree("numpy-tiles", random, has_short_segments)


@pytest.mark.parametrize("form", ["jax-tiles", "jax-accelerator"])
@fewer
@given(random=st.randoms(use_true_random=True), has_short_segments=st.booleans())
def test_jax_agrees_with_the_interpreter(form, random, has_short_segments):
    agree(form, random, has_short_segments)


@fewer
@given(random=st.randoms(use_true_random=True))
def test_finite_differences_agree_with_both(random):
    source = generate(random)
    note(source)
    kernel, _, _ = prepared(source, "numpy")
    assert ti.ad.check_gradients(kernel, 7) == 1
