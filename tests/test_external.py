"""`SourceBuilder` beyond its conformance cases: the kinds of file, the compiler, and mistakes."""

import shutil
import subprocess

import jax
import numpy as np
import pytest
from support import start, trimming_every_loop

import taijax as ti
from taijax.lang.source_builder import SourceBuilder

C = """#include <math.h>
#include "scale.h"
void wave(double *x, int *n, double *y) { *y = SCALE * sin(*x) + *n; }
"""


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """In a folder whose name a shell would run, and saved as Windows would."""
    folder = tmp_path_factory.mktemp("c") / "é $(touch x); 'a b'"
    folder.mkdir()
    (folder / "scale.h").write_text("#define SCALE 3\n")
    (folder / "-wave.c").write_text(C, encoding="utf-8-sig", newline="\r\n")
    return SourceBuilder.from_file(folder / "-wave.c")


def waves(code, x):
    @ti.kernel
    def run() -> ti.f64:
        total = ti.f64(0.0)
        for i in x:
            given, y = x[i], ti.f64(-1.0)
            if i % 3:
                code.wave(given, i, y)
            x[i] = y
        for k in ti.static(range(2)):
            code.wave(total, k, total)
        return total

    return run


def expected(given):
    index = np.arange(given.shape[-1])
    return np.where(index % 3, 3 * np.sin(given) + index, -1)


def test_each_form_gives_what_c_does(form, code):
    x, given = ti.field(ti.f64, 5000), np.linspace(0, 9, 5000)
    x.from_numpy(given)
    with trimming_every_loop():
        assert waves(code, x)() == 1
    np.testing.assert_allclose(x.to_numpy(), expected(given), rtol=1e-15)


@pytest.mark.parametrize("where", ["jax", "jax-accelerator"])
def test_under_jit_and_vmap(code, where):
    start(where)
    x = ti.field(ti.f64, 7)
    run = waves(code, x)

    @ti.functional
    def function(values):
        x.from_jax(values)
        run()
        return x.to_jax()

    given = np.arange(14.0).reshape(2, 7)
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(jax.vmap(function))(given), expected(given), rtol=1e-15)
        with pytest.raises(ti.TaichiRuntimeError, match="wave has no gradient"):
            jax.grad(lambda values: function(values)[1])(given[0])


def test_two_versions_of_a_function_stay_apart(tmp_path):
    ti.init(offline_cache=True, offline_cache_file_path=str(tmp_path))

    @ti.kernel
    def run(code: ti.template()) -> int:
        found = 0
        code.get(found)
        return found

    versions = [SourceBuilder.from_source(f'extern "C" void get(int *x) {{ *x = {k}; }}') for k in (1, 2)]
    assert list(map(run, versions)) == [1, 2]
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_a_compile_function_makes_the_library(tmp_path):
    def make(file):
        subprocess.run(["c++", "-shared", "-fPIC", "-DN=7", file, "-o", tmp_path / "made.so"], check=True)
        return str(tmp_path / "made.so")

    code = SourceBuilder.from_source('extern "C" void get(int *x) { *x = N; }', make)
    start("ref")

    @ti.kernel
    def run() -> int:
        found = 0
        code.get(found)
        return found

    assert run() == 7


def test_a_library_that_is_rebuilt_is_loaded_anew(tmp_path):
    start("ref")

    @ti.kernel
    def run(code: ti.template()) -> int:
        found = 0
        code.get(outputs=[found])
        return found

    for k in 1, 2:
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib.so"]
        subprocess.run(command, input=f"void get(int *x) {{ *x = {k}; }}", text=True, check=True)
        assert run(SourceBuilder.from_file(tmp_path / "lib.so")) == k


def test_what_cannot_be_built_is_named(tmp_path, monkeypatch):
    with pytest.raises(ti.TaichiCompilationError, match=r"(?s)the source does not compile.*source.cpp:2.*nonsense"):
        SourceBuilder.from_source("\nvoid f() { nonsense; }")
    with pytest.raises(FileNotFoundError, match=r"absent\.c"):
        SourceBuilder.from_file(tmp_path / "absent.c")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    for name, cause in [
        ("f.ll", "is LLVM IR, for which no compiler is installed: clang"),
        ("f.bc", "is LLVM IR"),
        ("f.cu", "is CUDA, for which no compiler is installed: nvcc"),
        ("f.so", "cannot be loaded"),
        ("f.py", "is not a kind of file"),
    ]:
        (tmp_path / name).write_text("x")
        with pytest.raises(ti.TaichiCompilationError, match=f"{name} {cause}"):
            SourceBuilder.from_file(tmp_path / name)


def test_a_wrong_call_is_refused_before_it_can_crash(code):
    start("ref")
    cpp = SourceBuilder.from_source('extern "C" void set(long long *x) { *x = 1; }\nvoid mangled() {}')

    @ti.kernel
    def run(action: ti.template()):
        action()

    for action, cause in [
        (lambda: code.wave(ti.f64(1.0), 2), r"a call of wave with pointers to \(f64, i32\) does not compile"),
        (lambda: code.wave(1.0, 2, 3.0), r"pointers to \(f32, i32, f32\)"),
        (lambda: cpp.set(1), r"pointers to \(i32\)"),
        (lambda: cpp.set(ti.f64(1.0)), r"pointers to \(f64\)"),
        (lambda: cpp.set(ti.f16(1.0)), "C has no type for f16"),
        (lambda: cpp.mangled(), 'has no function mangled; in C\\+\\+ it must be extern "C"'),
    ]:
        with pytest.raises((ti.TaichiCompilationError, AttributeError), match=cause):
            run(action)
    run(lambda: cpp.set(ti.i64(1)))
    with pytest.raises(ti.TaichiSyntaxError, match="only inside a kernel"):
        cpp.set(1)
