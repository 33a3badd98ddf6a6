"""A NumPy argument is transposed into itself."""

import numpy as np
import taichi as ti

ti.init()


@ti.kernel
def transpose(a: ti.types.ndarray()):
    for i, j in a:
        a[i, j] = a[j, i]  # BUG: race


transpose(np.arange(9).reshape(3, 3))
