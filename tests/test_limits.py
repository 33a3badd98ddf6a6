"""A program within the limits compiles, and one beyond them is refused by name."""

import sys

import pytest
from support import load, start

import taijax as ti
from taijax import limits
from taijax.frontend import builder

NESTED = """
@ti.func
def nested(v, depth: ti.template()):
    if ti.static(depth > 1):
        if v >= 0:
            v = nested(v + 1, depth - 1)
    return v
@ti.kernel
def k(depth: ti.template()) -> int:
    return nested(1, depth)
"""


def test_inlining(engine):
    k, python_limit = load(NESTED)["k"], sys.getrecursionlimit()
    assert k(limits.DEEPEST_INLINING) == limits.DEEPEST_INLINING
    with pytest.raises(ti.TaichiCompilationError, match="nest more than 200 deep"):
        k(limits.DEEPEST_INLINING + 1)
    assert sys.getrecursionlimit() == python_limit


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in ti.static(range(10**12)): pass", "unroll more than 65536"),
        ("for i, j in ti.static(ti.ndrange(10**9, 10**9)): pass", "unroll more than 65536"),
        ("for i in ti.static(range(300)):\n        for j in ti.static(range(300)): pass", "unroll more than 65536"),
        ("v = [i for i in range(10**12)]", "unroll more than 65536"),
        ("m = ti.Matrix.one(float, 130, 130); m = m @ m", "more than 4000000 scalar operations"),
        ("v = ti.Matrix.diag(10**5, 1.0)", "over 65536 components"),
        ("v = ti.Matrix.zero(float, 10**5, 10**5)", "over 65536 components"),
    ],
)
def test_runaway_unrolling(body, cause):
    start("ref")
    with pytest.raises(ti.TaichiCompilationError, match=cause):
        load(f"@ti.kernel\ndef k():\n    {body}\n")["k"]()


def test_inlining_that_doubles_at_each_level(monkeypatch):
    monkeypatch.setitem(builder._BUDGETS, "inlined calls", 2000)
    start("ref")

    @ti.func
    def twice(depth: ti.template()):
        if ti.static(depth):
            twice(depth - 1)
            twice(depth - 1)

    @ti.kernel
    def k():
        twice(60)

    with pytest.raises(ti.TaichiCompilationError, match="more than 2000 inlined calls"):
        k()
