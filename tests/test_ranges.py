"""The ranges of the replay hold what the interpreter gives, and its samples miss nothing silently."""

import itertools
import math

import numpy as np
import pytest

import taijax as ti
from taijax.ir.ops import OPS
from taijax.oracle import ranges
from taijax.oracle.sampling import Walk
from taijax.refinterp import arithmetic
from taijax.types.scalar import SCALAR_TYPES


def signatures(op):
    for first in SCALAR_TYPES:
        for second, result in itertools.product({first, ti.i32}, SCALAR_TYPES):
            if op.accepts(operands := [first, second, second][: op.arity], result):
                yield operands, result


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_a_range_holds_the_result_for_each_value_of_its_operands(op):
    numbers, tried = np.random.default_rng(0), 0
    for (dtypes, result), _ in itertools.product(signatures(op), range(40)):
        triples = [
            sorted(
                arithmetic.fit(x if t.is_float else int(x), t)
                for x in numbers.normal(0, 3) + numbers.normal(0, scale, 3)
            )
            for t, scale in zip(dtypes, numbers.choice([0, 1e-3, 3], 3))
        ]
        try:
            exact = arithmetic.operation(op.name, result, dtypes[0])(*(middle for _, middle, _ in triples))
        except arithmetic.Undefined:
            continue
        allowed = ranges.operation(op.name, result, dtypes[0])(*(ranges.between(low, high) for low, _, high in triples))
        low, high = ranges.ends(allowed)
        assert low <= exact <= high or (math.isnan(exact) and not math.isfinite(high - low)), (dtypes, triples)
        tried += 1
    assert tried


@pytest.mark.parametrize("turn", range(5))
def test_a_walk_and_its_rest_cover_a_box_once(turn):
    box = [range(-1, 2), range(4), range(3, 5)]
    for taken in range(25):
        walk = Walk(box, turn)
        points = [walk.step() for _ in range(taken)]
        for rest in walk.rest():
            points += itertools.product(*(range(low, high + 1) for low, high in map(ranges.ends, rest)))
        assert sorted(points) == list(itertools.product(*box))
