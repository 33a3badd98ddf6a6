"""Throw a ball of jelly so that it bounces onto a target: jax.grad through a material-point simulation."""

import argparse

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import taijax as ti

POINTS, CELLS, WALL_CELLS = 200, 32, 3
DT, FRAMES, STEPS_PER_FRAME = 1e-3, 32, 20
STIFFNESS, GRAVITY, RADIUS = 40.0, 6.0, 0.07
START, TARGET, FIRST_THROW = (0.2, 0.55), (0.8, 0.35), (0.4, -0.2)
BLUE, ORANGE = "#2878b8", "#e8643c"


@ti.data_oriented
class Ball:
    def __init__(self):
        self.position, self.velocity = (ti.Vector.field(2, float, POINTS) for _ in range(2))
        self.velocity_gradient, self.deformation = (ti.Matrix.field(2, 2, float, POINTS) for _ in range(2))
        self.grid = ti.Vector.field(3, float, (CELLS, CELLS))  # momentum and mass, then velocity
        self.path = ti.Vector.field(2, float, (FRAMES + 1, POINTS))

    @ti.kernel
    def throw(self, velocity: ti.math.vec2):
        for p in self.position:
            radius, angle = RADIUS * ti.sqrt((p + 0.5) / POINTS), 2.39996 * p  # as seeds lie in a sunflower
            self.position[p] = START + radius * ti.Vector([ti.cos(angle), ti.sin(angle)])
            self.velocity[p] = velocity
            self.velocity_gradient[p], self.deformation[p] = ti.math.mat2(0), ti.math.eye(2)

    @ti.func
    def stencil(self, p):
        """The corner of the 3x3 nodes around a point, the point's place among them, and quadratic weights."""
        corner = int(self.position[p] * CELLS - 0.5)
        at = self.position[p] * CELLS - corner
        return corner, at, [0.5 * (1.5 - at) ** 2, 0.75 - (at - 1) ** 2, 0.5 * (at - 0.5) ** 2]

    @ti.kernel
    def step(self):
        self.grid.fill(0)
        for p in self.position:
            F = (ti.math.eye(2) + DT * self.velocity_gradient[p]) @ self.deformation[p]
            self.deformation[p] = F
            stress = STIFFNESS * (F @ F.transpose() + (ti.log(F.determinant()) - 1) * ti.math.eye(2))  # neo-Hookean
            affine = self.velocity_gradient[p] - 4 * DT * CELLS**2 * stress
            corner, at, weights = self.stencil(p)
            for i, j in ti.static(ti.ndrange(3, 3)):
                momentum = self.velocity[p] + affine @ ([i, j] - at) / CELLS
                self.grid[corner + [i, j]] += weights[i].x * weights[j].y * ti.math.vec3(momentum, 1)
        for node in ti.grouped(self.grid):
            v = self.grid[node].xy / (self.grid[node].z + 1e-6) - [0, GRAVITY * DT]
            into_wall = (node < WALL_CELLS) & (v < 0) | (node > CELLS - WALL_CELLS) & (v > 0)
            self.grid[node].xy = ti.select(into_wall, 0, v)
        for p in self.position:
            corner, at, weights = self.stencil(p)
            v, gradient = ti.math.vec2(0), ti.math.mat2(0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i].x * weights[j].y * self.grid[corner + [i, j]].xy
                v += share
                gradient += 4 * CELLS * share.outer_product([i, j] - at)
            self.velocity[p], self.velocity_gradient[p] = v, gradient
            self.position[p] += DT * v

    @ti.kernel
    def record(self, frame: int):
        for p in self.position:
            self.path[frame, p] = self.position[p]

    @ti.functional
    def fly(self, velocity):
        """Where each point is in each frame. JAX sees a pure function of `velocity`."""

        def advance(frame):
            ti.repeat(STEPS_PER_FRAME, lambda _: self.step())
            self.record(frame + 1)

        self.throw(velocity)
        self.record(0)
        ti.repeat(FRAMES, advance)
        return self.path.to_jax()


def optimise(ball, iterations):
    """The loss and the path at each iteration."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.2, iterations), b1=0.6)

    def miss(velocity):
        path = ball.fly(velocity)
        return jnp.sum((path[-1].mean(axis=0) - jnp.array(TARGET)) ** 2), path

    @jax.jit
    def improve(velocity, state):
        (loss, path), gradient = jax.value_and_grad(miss, has_aux=True)(velocity)
        change, state = optimiser.update(gradient, state)
        return velocity + change, state, loss, path

    velocity = jnp.array(FIRST_THROW)
    state, losses, paths = optimiser.init(velocity), [], []
    for iteration in range(iterations):
        vx, vy = velocity
        velocity, state, loss, path = improve(velocity, state)
        print(f"iteration {iteration:3}  loss {loss:.3e}  throw ({vx:.3f}, {vy:.3f})", flush=True)
        losses.append(loss)
        paths.append(path)
    return np.array(losses), np.array(paths)


def plot(losses, paths, output):
    figure, (scene, curve) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=[3, 2], layout="constrained")
    for path, colour, label in [(paths[0], BLUE, "first throw"), (paths[-1], ORANGE, "optimised")]:
        centres = path.mean(axis=1)
        scene.plot(*centres.T, color=colour, label=label)
        for frame in (0, centres[:, 1].argmin(), FRAMES):
            scene.scatter(*path[frame].T, s=9, color=colour, linewidths=0, alpha=1 if frame == FRAMES else 0.25)
    scene.plot(*TARGET, "k+", markersize=16, markeredgewidth=2, label="target")
    wall = (WALL_CELLS - 1) / CELLS
    scene.add_patch(plt.Rectangle((wall, wall), 1 - 2 * wall, 1, color="white", zorder=0))
    scene.set(title="The ball's path", xlim=(0, 1), ylim=(0, 0.7), aspect="equal", facecolor="0.85")
    scene.legend(frameon=False, loc="upper right", bbox_to_anchor=(1 - wall, 1))
    curve.semilogy(losses, color=ORANGE)
    curve.set(title="Squared distance from the target", xlabel="iteration")
    curve.grid(color="0.92")
    figure.savefig(output, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--output", default="reach_target.png")
    options = parser.parse_args()

    ti.init(backend="jax")
    plot(*optimise(Ball(), options.iterations), options.output)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
