"""A prefix sum as a GPU does it: shuffles within each warp, and shared memory between the warps of a block.

python examples/block_scan.py --size 1000000
"""

import argparse

import numpy as np

import taijax as ti

BLOCK, WARP, ALL_LANES = 256, 32, 0xFFFFFFFF


@ti.func
def warp_scan(value, lane):
    total = value
    for offset in ti.static((1, 2, 4, 8, 16)):
        earlier = ti.simt.warp.shfl_up_i32(ALL_LANES, total, offset)
        if lane >= offset:
            total += earlier
    return total


@ti.kernel
def scan_blocks(values: ti.types.ndarray(), totals: ti.types.ndarray()):
    ti.loop_config(block_dim=BLOCK)
    for i in range(totals.shape[0] * BLOCK):
        thread = ti.simt.block.thread_idx()
        warp, lane = thread // WARP, thread % WARP
        warp_totals = ti.simt.block.SharedArray(BLOCK // WARP, ti.i32)
        total = warp_scan(values[i] if i < values.shape[0] else 0, lane)
        if lane == WARP - 1:
            warp_totals[warp] = total
        ti.simt.block.sync()
        for earlier in ti.static(range(BLOCK // WARP - 1)):
            if earlier < warp:
                total += warp_totals[earlier]
        if i < values.shape[0]:
            values[i] = total
        if thread == BLOCK - 1:
            totals[i // BLOCK] = total


@ti.kernel
def add_earlier_blocks(values: ti.types.ndarray(), totals: ti.types.ndarray()):
    for i in range(BLOCK, values.shape[0]):
        values[i] += totals[i // BLOCK - 1]


def scan(values):
    """In place."""
    totals = ti.ndarray(ti.i32, -(-values.shape[0] // BLOCK))
    scan_blocks(values, totals)
    if totals.shape[0] > 1:
        scan(totals)
        add_earlier_blocks(values, totals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000)
    given = np.random.default_rng(0).integers(1, 10, parser.parse_args().size, np.int32)
    ti.init()
    values = ti.ndarray(ti.i32, given.shape)
    values.from_numpy(given)
    scan(values)
    wrong = np.count_nonzero(values.to_numpy() != np.cumsum(given))
    print(f"{wrong} of {given.size} sums differ from NumPy's")


if __name__ == "__main__":
    main()
