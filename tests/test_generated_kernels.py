"""The vectoriser agrees with the interpreter on random kernels, whatever the engine and the schedule."""

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st
from kernel_generator import SETUP, generate
from support import FORMS, copies, executables, load, splitting_every_stage, start, trimming_every_loop


def outcome(source, form):
    start(form, random_seed=5)
    names = load(SETUP + source)
    numbers = np.random.default_rng(1)
    for field in names["fields"]:
        field.from_numpy(numbers.integers(-20, 20, field.to_numpy().shape))
    return [names["kernel"](7), *(field.to_numpy() for field in names["fields"])]


@pytest.mark.parametrize("vectorised", FORMS[1:])
@given(random=st.randoms(use_true_random=True))
def test_agrees_with_the_interpreter(vectorised, random):
    source = generate(random)
    note(source)
    with executables() as compiled, trimming_every_loop():
        np.testing.assert_equal(outcome(source, vectorised), outcome(source, "ref"))
    if vectorised in ("jax-tiles", "jax-lane", "jax-team"):
        assert copies(compiled[0].program) == 0


@given(random=st.randoms(use_true_random=True), schedule=st.sampled_from(["jax-tiles", "jax-lane"]))
def test_stages_cut_into_pieces_agree_too(random, schedule):
    source = generate(random)
    note(source)
    with executables() as compiled, splitting_every_stage():
        np.testing.assert_equal(outcome(source, schedule), outcome(source, "ref"))
    assert copies(compiled[0].program) == 0
