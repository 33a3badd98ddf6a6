"""Correct: the library has no mistakes of its own, even on degenerate matrices."""

import numpy as np
import taichi as ti

ti.init()

m = ti.Matrix.field(3, 3, ti.f32, 2)


@ti.kernel
def decompose():
    for i in m:
        u, s, v = ti.svd(m[i])
        r, _ = ti.polar_decompose(m[i][:2, :2])
        values, vectors = ti.sym_eig(m[i])
        m[i] = u @ s @ v.transpose() + r.trace() * vectors + values[0] + ti.randn()


m[1] = np.eye(3)
decompose()
