"""Structs as values, as arguments and in fields."""

import copy
import pickle

import numpy as np
import pytest
from support import load, start

import taijax as ti
from taijax.types.compound import RESERVED_NAMES

Inner = ti.types.struct(v=ti.types.vector(2, ti.f32), n=ti.i32)
Outer = ti.types.struct(inner=Inner, x=ti.f32)


def test_member_paths_through_aliases_and_multiple_targets(form):
    out = Outer.field(shape=3, offset=-1)

    @ti.func
    def bump(part: ti.template()):
        part.n += 10

    @ti.kernel
    def k(given: Outer):
        given.x += 0.25  # The kernel has its own copy.
        for i in out:
            s = given
            kept = s.inner
            s.inner.v.y += i
            s.x, s.inner.n = s.inner.n, s.x
            kept.n = s.inner.v[0] = 7
            s.x: ti.f32 = s.x + kept.n
            bump(s.inner)
            out[i] = s
            bump(out[i].inner)

    k(Outer(Inner([1, 2], 3), 4.5))
    assert out[1].to_dict() == {"inner": {"v": [7, 3], "n": 24}, "x": 10}
    assert out.inner.v.to_numpy()[:, 1].tolist() == [1, 2, 3]


def test_casts_and_isinstance(engine):
    Wide = ti.types.struct(v=ti.types.vector(2, ti.f64), n=ti.f32)
    Twin = ti.types.struct(v=ti.types.vector(2, ti.f32), n=ti.i32)

    @ti.kernel
    def k() -> Inner:
        s = Inner.cast(Wide([1.5, 2], 3.9))
        ti.static_assert(isinstance(s, Inner) and not isinstance(s, Wide))
        return s

    assert k().to_dict() == Inner.cast({"v": [1.5, 2], "n": 3.9}).to_dict() == {"v": [1.5, 2], "n": 3}
    assert [isinstance(x, Twin) for x in (k(), ti.Struct(v=[1, 2], n=1))] == [True, True]
    assert not any(isinstance(x, Inner) for x in (Wide(), ti.Struct(v=[1, 2], n=1.5), ti.Struct(v=1, n=1), 3))
    assert Outer.filled_with_scalar(2).to_dict() == {"inner": {"v": [2, 2], "n": 2}, "x": 2}


@pytest.mark.parametrize("layout", list(ti.Layout))
def test_whole_fields(engine, layout):
    a, b = (Outer.field(shape=2, layout=layout) for _ in range(2))
    a.fill(3)
    b.copy_from(a)
    a.fill({"inner": Inner([1, 2], 5), "x": 0})
    contents = a.to_numpy()
    contents["x"] += [8, 9]
    a.from_numpy(contents)
    assert [a[1].to_dict(), b[0].to_dict()] == [
        {"inner": {"v": [1, 2], "n": 5}, "x": 9},
        {"inner": {"v": [3, 3], "n": 3}, "x": 3},
    ]
    assert a.get_member_field("inner").get_member_field("n") is a.inner.n
    snapshot = pickle.loads(pickle.dumps(copy.deepcopy(a[0].inner.to_dict())))
    a[0].inner.n = 6
    assert (snapshot["n"], a.inner.n[0]) == (5, 6)


def test_methods_and_structured_arrays(engine):
    @ti.dataclass
    class Pair:
        a: int
        b: float

        @ti.pyfunc
        def total(self):
            return self.a + self.b

    field = Pair.field(shape=2)
    field.from_numpy(np.array([(1, 0.5), (2, 0.25)], [("a", "i8"), ("b", "f4")]))
    assert ti.Struct(field[1].to_dict(include_methods=True)).total() == 2.25


def test_a_refused_value_changes_no_member(engine):
    field = Outer.field(shape=2)
    contents = {"inner": {"v": np.ones((2, 2)), "n": np.ones(2)}, "x": np.ones(3)}
    with pytest.raises(ValueError, match=r"member 'x'.*shape \(2,\)"):
        field.from_numpy(contents)
    with pytest.raises(TypeError, match="member 'inner': member 'n'"):
        field[0] = {"x": 1, "inner": {"v": [1, 1], "n": "one"}}
    assert field[0].to_dict() == Outer().to_dict()


def test_derivative_fields(engine):
    Pair = ti.types.struct(p=ti.math.vec2, rest=ti.types.struct(m=ti.f64))
    field = Pair.field(shape=2, offset=1, needs_grad=True, needs_dual=True)

    @ti.kernel
    def k():
        for i in field:
            field.grad[i].p.x = i
            field.dual[i].rest.m = 2 * i

    k()
    assert (field.p.grad[2].x, field.rest.m.dual[2], field.rest.m[2], field.rest.m.grad[2]) == (2, 4, 0, 0)
    with pytest.raises(RuntimeError, match="member 'inner': member 'n': only floats"):
        Outer.field(shape=1, needs_grad=True)


@pytest.mark.parametrize("name", ["field", "shape", "bounds", "parent", "fill", "grad", "to_numpy", "_pad", "größe"])
def test_a_member_may_have_any_name(name):
    start("ref")
    names = load(
        f"""
f = ti.types.struct(first=int, {name}=int).field(shape=3)
@ti.kernel
def k():
    for i in f:
        s = f[i]
        s.{name} += i
        f[i] = s
k()
found = f[2].{name}, f.{name}[1]
"""
    )
    assert names["found"] == (2, 1)


def test_every_private_attribute_is_a_reserved_name():
    start("ref")
    field = Outer.field(shape=1)
    private = {name for x in (field, field[0]) for name in dir(x) if name[0] == "_" and name[1] != "_"}
    assert private == set(RESERVED_NAMES)
    with pytest.raises(ti.TaichiSyntaxError, match="'_values' cannot name a member"):
        ti.Struct(_values=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("s.inner.w = 1", "no member 'w'; the struct has v, n"),
        ("t = s.y", "no member 'y'"),
        ("t = f.y[0]", "no member 'y'"),
        ("s.x: ti.i32 = 1", "s.x has type f32, and cannot become i32"),
        ("s.inner: ti.f32 = 1", "s.inner has type struct"),
        ("del s.x", "member 'x' cannot be deleted"),
        ("s.inner = ti.Struct(v=[1, 2], m=1)", "'n' is missing and 'm' is not one of them"),
        ("s.inner = ti.Struct(v=[1, 2, 3], n=1)", "member 'v': .* does not fit"),
        ("t = Inner(v=[1, 2], w=1)", "no member 'w'"),
        ("t = Inner([1, 2], v=1)", "member 'v' is given twice"),
        ("t = ti.Struct({'a': 1, 'a': 2})", "member 'a' is given twice"),
        ("t = ti.Struct({'a b': 1})", "'a b' cannot name a member"),
        ("s += 1", "no arithmetic"),
        ("t = s == s", "no comparisons"),
    ],
)
def test_mistakes_in_a_kernel_name_the_member(line, cause):
    start("ref")
    source = f"f = Outer.field(shape=1)\n@ti.kernel\ndef k():\n    s = Outer()\n    {line}\n"
    with pytest.raises(ti.TaichiCompilationError, match=cause):
        load(source, Inner=Inner, Outer=Outer)["k"]()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("@ti.dataclass\nclass S:\n    a: int\n    b: int\n    a: float\n", "member 'a' of S is declared twice"),
        ("@ti.dataclass\nclass S:\n    a: int = 1\n", "member 'a' .* default"),
        ("ti.types.struct(**{'2d': int})", "'2d' cannot name a member"),
        ("ti.types.struct(a=int, b=str)", "member 'b': .* not a type"),
        ("ti.Struct({'a': 1}, a=2)", "member 'a' is given twice"),
        ("s = Outer(); del s.x", "member 'x' cannot be deleted"),
        ("s = Outer(); s.y = 1", "no member 'y'"),
        ("Outer()['y']", "no member 'y'"),
        ("s = Outer(); s.x = [1, 2]", "member 'x': a value of type f32"),
        ("Outer.field(shape=1).get_member_field('y')", "no member 'y'"),
        ("Outer.field(shape=1).copy_from(Inner.field(shape=1))", "'inner' is missing"),
    ],
)
def test_mistakes_in_python_name_the_member(source, cause):
    start("ref")
    with pytest.raises(ti.TaichiCompilationError, match=cause):
        load(source, Inner=Inner, Outer=Outer)
