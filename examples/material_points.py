"""Blocks of jelly and water fall into a box: a material-point simulation, saved as a GIF.

The same kernels first run at a small size on the reference interpreter and on JAX, to show that they agree.
"""

import argparse
import sys

import numpy as np
from PIL import Image
from tqdm import trange

import taijax as ti

WATER, JELLY = range(2)
BLOCKS = [(WATER, 0.08, 0.10), (JELLY, 0.55, 0.25), (JELLY, 0.30, 0.62)]  # material, left, bottom
BLOCK_SIDE, STIFFNESS, GRAVITY, WALL_CELLS = 0.28, 400.0, 40.0, 3
PALETTE = [(16, 32, 48), (72, 168, 232), (244, 112, 72)]  # background, then the materials
PICTURE_SIDE = 360


@ti.data_oriented
class Simulation:
    def __init__(self, points, cells):
        self.cells, self.dt = cells, 0.012 / cells
        self.material = ti.field(int, points)
        self.position, self.velocity = (ti.Vector.field(2, float, points) for _ in range(2))
        self.velocity_gradient, self.deformation = (ti.Matrix.field(2, 2, float, points) for _ in range(2))
        self.grid = ti.Vector.field(3, float, (cells, cells))  # momentum and mass, then velocity
        self.picture = ti.field(int, (PICTURE_SIDE, PICTURE_SIDE))
        self.scatter_points()

    @ti.kernel
    def scatter_points(self):
        for p in self.position:
            for number, (material, left, bottom) in ti.static(enumerate(BLOCKS)):
                if p % len(BLOCKS) == number:
                    self.material[p] = material
                    self.position[p] = [left, bottom] + BLOCK_SIDE * ti.Vector([ti.random(), ti.random()])
            self.deformation[p] = ti.math.eye(2)

    @ti.func
    def stencil(self, p):
        """The corner of the 3x3 nodes around a point, the point's place among them, and quadratic weights."""
        corner = int(self.position[p] * self.cells - 0.5)
        at = self.position[p] * self.cells - corner
        return corner, at, [0.5 * (1.5 - at) ** 2, 0.75 - (at - 1) ** 2, 0.5 * (at - 0.5) ** 2]

    @ti.func
    def deform(self, p):
        """Advance a point's deformation, and give its stress."""
        F = (ti.math.eye(2) + self.dt * self.velocity_gradient[p]) @ self.deformation[p]
        volume = F.determinant()
        stress = STIFFNESS * volume * (volume - 1) * ti.math.eye(2)
        if self.material[p] == WATER:  # It remembers only its volume.
            F = ti.sqrt(volume) * ti.math.eye(2)
        else:
            rotation, _ = ti.polar_decompose(F)
            stress += STIFFNESS * (F - rotation) @ F.transpose()
        self.deformation[p] = F
        return stress

    @ti.kernel
    def step(self):
        self.grid.fill(0)
        for p in self.position:
            corner, at, weights = self.stencil(p)
            affine = self.velocity_gradient[p] - 4 * self.dt * self.cells**2 * self.deform(p)
            for i, j in ti.static(ti.ndrange(3, 3)):
                momentum = self.velocity[p] + affine @ ([i, j] - at) / self.cells
                self.grid[corner + [i, j]] += weights[i].x * weights[j].y * ti.math.vec3(momentum, 1)
        for node in ti.grouped(self.grid):
            if self.grid[node].z > 0:
                v = self.grid[node].xy / self.grid[node].z - [0, GRAVITY * self.dt]
                into_wall = (node < WALL_CELLS) & (v < 0) | (node > self.cells - WALL_CELLS) & (v > 0)
                self.grid[node].xy = ti.select(into_wall, 0, v)
        for p in self.position:
            corner, at, weights = self.stencil(p)
            v, gradient = ti.math.vec2(0), ti.math.mat2(0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i].x * weights[j].y * self.grid[corner + [i, j]].xy
                v += share
                gradient += 4 * self.cells * share.outer_product([i, j] - at)
            self.velocity[p], self.velocity_gradient[p] = v, gradient
            self.position[p] += self.dt * v

    @ti.kernel
    def paint(self):
        self.picture.fill(0)
        for p in self.position:
            for dot in ti.static(ti.grouped(ti.ndrange(2, 2))):
                ti.atomic_max(self.picture[int(self.position[p] * PICTURE_SIDE) + dot], self.material[p] + 1)

    def frame(self):
        self.paint()
        return Image.fromarray(np.array(PALETTE, np.uint8)[np.rot90(self.picture.to_numpy())])


def small_run(backend):
    ti.init(backend=backend)
    simulation = Simulation(points=60, cells=16)
    simulation.velocity.from_numpy(np.random.default_rng(0).normal(size=(60, 2)))
    for _ in range(10):
        simulation.step()
    return simulation.velocity.to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=120)
    parser.add_argument("--output", default="demo.gif")
    options = parser.parse_args()

    expected = small_run("ref")
    difference = np.abs(small_run("jax") - expected).max() / np.abs(expected).max()
    print(f"60 points, 10 steps: JAX's velocities differ from the interpreter's by {difference:.1e} of the largest")
    if not difference < 1e-4:
        sys.exit("they should agree")

    ti.init(backend="jax")
    simulation = Simulation(points=12288, cells=96)
    frames = [simulation.frame()]
    for _ in trange(options.frames, desc="12,288 points on JAX", unit="frame"):
        for _ in range(50):
            simulation.step()
        frames.append(simulation.frame())
    frames[0].save(options.output, save_all=True, append_images=frames[1:], duration=30, loop=0)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
