"""Random trees of SNodes under random launches, beside a model that is made of sets and knows nothing of memory."""

import contextlib
import os
import random

import numpy as np
import pytest
from support import paging_everything, start

import taijax as ti

MANY = os.environ.get("HYPOTHESIS_PROFILE") == "sweep"


class Model:
    def __init__(self, levels):
        self.levels, self.values = levels, {}
        self.active = [set() for _ in levels]

    def cell(self, k, index, of=-1):
        fine, coarse = self.levels[of][1].shape, self.levels[k][1].shape
        return tuple(at // (many // few) for at, many, few in zip(index, fine, coarse))

    def activate(self, of, index):
        for k in range(of % len(self.levels) + 1):
            *head, last = cell = self.cell(k, index, of)
            self.active[k] |= {(*head, at) for at in range(last + 1)} if self.levels[k][0] == "dynamic" else {cell}

    def deactivate(self, k, index):
        kind = self.levels[k][0]
        gone = {cell for cell in self.active[k] if cell == index or (kind == "dynamic" and cell[:-1] == index[:-1])}
        self.active[k] -= gone
        if kind != "bitmasked":
            for below in range(k + 1, len(self.levels)):
                self.active[below] = {cell for cell in self.active[below] if self.cell(k, cell, below) not in gone}
            self.values = {cell: x for cell, x in self.values.items() if self.cell(k, cell) not in gone}

    def visited(self):
        sparse = [k for k, (kind, _) in enumerate(self.levels) if kind != "dense"]
        cells = np.ndindex(self.levels[-1][1].shape)
        return [cell for cell in cells if all(self.cell(k, cell) in self.active[k] for k in sparse)]


def tree(chance):
    """Axes come in order, so that a node's index is the start of its child's."""
    levels, node, rank = [], ti.root, 0
    while len(levels) < 2 or all(kind == "dense" for kind, _ in levels) or (len(levels) < 4 and chance.random() < 0.5):
        kind = chance.choice(["dense", "pointer", "pointer", "bitmasked", "dynamic"][: 4 + (rank < 3)])
        if kind == "dynamic":
            node, rank = node.dynamic([rank], chance.choice([3, 4, 5]), 2), rank + 1
        else:
            rank = max(rank, chance.choice([1, 2]))
            node = getattr(node, kind)(list(range(rank)), [chance.choice([1, 2, 2, 3]) for _ in range(rank)])
        levels.append((kind, node))
    return levels


@ti.kernel
def add(x: ti.template(), cells: ti.types.ndarray(), rank: ti.template()):
    for n in range(cells.shape[0]):
        x[ti.Vector([cells[n, k] - 2 for k in range(rank)])] += n + 1


@ti.kernel
def change(function: ti.template(), node: ti.template(), cells: ti.types.ndarray(), rank: ti.template()):
    for n in range(cells.shape[0]):
        function(node, [cells[n, k] for k in range(rank)])


@ti.kernel
def visit(x: ti.template(), visits: ti.types.ndarray()):
    for index in ti.grouped(x):
        x[index] = 2 * x[index] + 1
        visits[index + 2] += 1


@ti.kernel
def survey(node: ti.template(), flags: ti.types.ndarray()):
    for index in ti.grouped(flags):
        flags[index] = ti.is_active(node, index)


def run(seed):
    chance = random.Random(seed)
    levels = tree(chance)
    model, x, shape = Model(levels), ti.field(ti.i32), levels[-1][1].shape
    levels[-1][1].place(x, offset=[-2] * len(shape))
    k = chance.choice([k for k, (kind, _) in enumerate(levels) if kind != "dense"])
    node = levels[k][1]
    for _ in range(24):
        step = chance.choice(["add", "add", "store", "activate", "deactivate", "deactivate", "visit", "visit", "clear"])
        extents = shape if step in ("add", "store") else node.shape
        cells = np.array([[chance.randrange(n) for n in extents] for _ in range(4)], np.int32)
        indices = list(map(tuple, cells.tolist()))
        if step == "add":
            add(x, cells, len(shape))
            for n, index in enumerate(indices):
                model.activate(-1, index)
                model.values[index] = model.values.get(index, 0) + n + 1
        elif step == "store":
            x[tuple(cells[0] - 2)] = model.values[indices[0]] = 7
            model.activate(-1, indices[0])
        elif step == "visit":
            visit(x, visits := np.zeros(shape, np.int32))
            assert list(map(tuple, np.argwhere(visits).tolist())) == model.visited() and visits.max() <= 1
            model.values |= {cell: 2 * model.values.get(cell, 0) + 1 for cell in model.visited()}
        elif step != "clear":
            change(getattr(ti, step), node, cells, len(extents))
            for index in indices:
                getattr(model, step)(k, index)
        elif "bitmasked" not in [kind for kind, _ in levels]:
            ti.root.deactivate_all()
            model = Model(levels)
        assert {cell: x[tuple(at - 2 for at in cell)] for cell in model.values} == model.values
    survey(node, flags := np.zeros(node.shape, np.int32))
    assert set(map(tuple, np.argwhere(flags).tolist())) == model.active[k]
    assert x.to_numpy().sum() == sum(model.values.get(cell, 0) for cell in model.visited())


QUICK = {"ref": range(12), "numpy": range(12), "jax-tiles": [0], "jax-team": [1], "jax-accelerator": [2]}
RUNS = [(form, seed) for form, seeds in QUICK.items() for seed in (range(60) if MANY else seeds)]


@pytest.mark.parametrize("is_paged", [False, True], ids=["whole", "paged"])
@pytest.mark.parametrize(("form", "seed"), RUNS)
def test_engines_follow_the_model(form, seed, is_paged):
    with paging_everything() if is_paged else contextlib.nullcontext():
        start(form)
        run(seed)
