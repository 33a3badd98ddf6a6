"""A matrix product as a GPU does it: each block brings a tile of either factor into shared memory at a time.

python examples/tiled_matmul.py --size 256
"""

import argparse

import numpy as np

import taijax as ti

TILE = 8


@ti.kernel
def multiply(a: ti.types.ndarray(), b: ti.types.ndarray(), product: ti.types.ndarray()):
    rows, inner, columns = a.shape[0], a.shape[1], b.shape[1]
    ti.loop_config(block_dim=TILE * TILE)
    for tile_i, tile_j, y, x in ti.ndrange(-(-rows // TILE), -(-columns // TILE), TILE, TILE):
        i, j = tile_i * TILE + y, tile_j * TILE + x
        left = ti.simt.block.SharedArray((TILE, TILE), ti.f32)
        right = ti.simt.block.SharedArray((TILE, TILE), ti.f32)
        total = 0.0
        for step in range(-(-inner // TILE)):
            k = step * TILE
            left[y, x] = a[i, k + x] if i < rows and k + x < inner else 0.0
            right[y, x] = b[k + y, j] if k + y < inner and j < columns else 0.0
            ti.simt.block.sync()
            for m in ti.static(range(TILE)):
                total += left[y, m] * right[m, x]
            ti.simt.block.sync()
        if i < rows and j < columns:
            product[i, j] = total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=12)
    size, generator = parser.parse_args().size, np.random.default_rng(0)
    a, b = generator.random((size, size + 5), np.float32), generator.random((size + 5, size + 1), np.float32)
    product = np.zeros((size, size + 1), np.float32)
    ti.init()
    multiply(a, b, product)
    wrong = np.count_nonzero(~np.isclose(product, a.astype(np.float64) @ b, rtol=1e-5))
    print(f"{wrong} of {product.size} elements differ from NumPy's")


if __name__ == "__main__":
    main()
