"""External functions. These cases need `cc`, and whatever the implementation compiles C++ with."""

import os
import subprocess
import tempfile

import taichi as ti

LIBRARY = """
static int calls;
void split(double x, signed char bias, long long *whole, float *rest) { *whole = x + bias, *rest += x - (long long)x; }
void count(int by) { __atomic_fetch_add(&calls, by, __ATOMIC_SEQ_CST); }
void counted(int *total) { *total = calls; }
"""

SOURCE = """
extern "C" {
void cube(const float *x, float *y) { *y = *x * *x * *x; }
void times(float m[2][3], float *v, float *out, unsigned char *rows) {
    for (*rows = 0; *rows < 2; ++*rows) out[*rows] += m[*rows][0] * v[0] + m[*rows][1] * v[1] + m[*rows][2] * v[2];
}
}
"""


def library():
    with tempfile.TemporaryDirectory() as folder:
        file = os.path.join(folder, "library.so")
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", file], input=LIBRARY, text=True, check=True)
        return ti.lang.source_builder.SourceBuilder.from_file(file)


def case_source():
    """[external.source] From Taichi 1.7.4's code generator."""
    code, out = ti.lang.source_builder.SourceBuilder.from_source(SOURCE), ti.Vector.field(3, ti.f32, 5)

    @ti.kernel
    def run():
        for i in out:
            m, v = ti.Matrix([[1.0, 2.0, 3.0], [4.0, 5.0, i]]), ti.Vector([1.0, 10.0, 100.0])
            total, rows = ti.Vector([0.5, 0.25]), ti.u8(9)
            code.times(m, v, total, rows)
            out[i] = [total[0], total[1], rows]

    @ti.kernel
    def on_an_element():
        y = 0.0
        code.cube(out[0][0], y)

    run()
    yield out.to_numpy(), [[321.5, 54.25 + 100 * i, 2] for i in range(5)]
    yield on_an_element, {"refused": "SyntaxError"}


def case_library():
    """[external.library] From Taichi 1.7.4's code generator."""
    code, wholes, rests = library(), ti.field(ti.i64, 4), ti.field(ti.f32, 4)

    @ti.kernel
    def run(x: ti.f64):
        for i in wholes:
            whole, rest = ti.i64(0), 8.0
            code.split(args=[x + i, ti.i8(-1)], outputs=[whole, rest])
            wholes[i], rests[i] = whole, rest

    run(2.0**40 + 0.25)
    yield [wholes.to_numpy(), rests.to_numpy()], [[2**40 - 1 + i for i in range(4)], [8.25] * 4]


def case_each_call_is_made_once():
    """[external.once] From the rule."""
    code = library()

    @ti.kernel
    def run(n: int) -> int:
        code.count([1000000])
        for i in range(n):
            for _ in range(i % 3):
                code.count([1])
        total = 0
        code.counted([], [total])
        return total

    yield run(10000), 1000000 + sum(i % 3 for i in range(10000))


def case_gradients_stop_at_a_call():
    """[external.gradient] From the rule."""
    code = ti.lang.source_builder.SourceBuilder.from_source(SOURCE)
    x, loss = ti.field(ti.f32, 3, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def run(is_through: ti.template()):
        for i in x:
            given, y = 1.0 * i, 0.0
            if ti.static(is_through):
                given = 2 * x[i]
            code.cube(given, y)
            loss[None] += y * x[i]

    def gradient(is_through):
        with ti.ad.Tape(loss):
            run(is_through)
        return x.grad.to_numpy()

    yield gradient(False), [0, 1, 8]
    yield lambda: gradient(True), {"refused": "RuntimeError"}
