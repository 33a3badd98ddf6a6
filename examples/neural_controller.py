"""A network learns to make a creature of masses and springs walk forwards or backwards, at the speed it is told.

The physics is a kernel and the network is plain JAX. They take turns inside one `ti.repeat`, and Optax follows the
gradient through both.
"""

import argparse
from itertools import combinations, pairwise

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import taijax as ti

# Two rows of four masses, on two feet. Springs join those that are near each other.
SHAPE = 0.1 * np.array([(x, y) for x in (-1.5, -0.5, 0.5, 1.5) for y in (1, 2)] + [(-1, 0), (1, 0)], np.float32)
SPRINGS = np.array([(a, b) for a, b in combinations(range(len(SHAPE)), 2) if np.hypot(*SHAPE[a] - SHAPE[b]) < 0.15])
STIFFNESS, DAMPING, STROKE, GRAVITY = 3000.0, 30.0, 0.2, 5.0
GROUND_STIFFNESS, FRICTION, SLIP_SPEED = 2000.0, 1.0, 0.25
DT, SUBSTEPS, STEPS, STRIDE_TIME = 0.004, 5, 150, 0.5
TIMES = DT * SUBSTEPS * np.arange(STEPS)
SPEEDS = np.array([-0.4, -0.2, 0.2, 0.4])
LAYERS = [3 + 2 * SHAPE.size, 32, len(SPRINGS)]
BLUE, ORANGE = "#2878b8", "#e8643c"


@ti.data_oriented
class Walker:
    def __init__(self):
        self.position, self.velocity, self.force = (ti.Vector.field(2, float, len(SHAPE)) for _ in range(3))
        self.ends = ti.Vector.field(2, int, len(SPRINGS))
        self.rest_length, self.effort = (ti.field(float, len(SPRINGS)) for _ in range(2))
        self.history = ti.Vector.field(2, float, (STEPS, len(SHAPE)))
        self.ends.from_numpy(SPRINGS)
        self.rest_length.from_numpy(np.linalg.norm(SHAPE[SPRINGS[:, 0]] - SHAPE[SPRINGS[:, 1]], axis=1))

    @ti.kernel
    def substep(self):
        for m in self.position:
            # Soft, damped ground and smooth friction: with hard contacts the gradient is too noisy to follow.
            support = GROUND_STIFFNESS * max(-self.position[m].y, 0) * max(1 - 2 * self.velocity[m].y, 0)
            self.force[m] = [-FRICTION * support * ti.tanh(self.velocity[m].x / SLIP_SPEED), support - GRAVITY]
        for s in self.ends:
            a, b = self.ends[s]
            span = self.position[b] - self.position[a]
            along = span.normalized()
            stretch = span.norm() - self.rest_length[s] * (1 + STROKE * self.effort[s])
            tension = STIFFNESS * stretch + DAMPING * along.dot(self.velocity[b] - self.velocity[a])
            self.force[a] += tension * along
            self.force[b] -= tension * along
        for m in self.position:
            self.velocity[m] += DT * self.force[m]
            self.position[m] += DT * self.velocity[m]

    @ti.kernel
    def record(self, step: int):
        for m in self.position:
            self.history[step, m] = self.position[m]

    @ti.functional
    def walk(self, network, speed):
        """Where each mass is at each step, when `network` is told to go at `speed`."""

        def control(step):
            self.record(step)
            self.effort.from_jax(think(network, speed, step, self.position.to_jax(), self.velocity.to_jax()))
            ti.repeat(SUBSTEPS, lambda _: self.substep())

        self.position.from_numpy(SHAPE)
        self.velocity.fill(0)
        ti.repeat(STEPS, control)
        return self.history.to_jax()


def new_network(key):
    keys = jax.random.split(key, len(LAYERS) - 1)
    return [(0.3 * jax.random.normal(k, (m, n)) / m**0.5, jnp.zeros(n)) for k, (m, n) in zip(keys, pairwise(LAYERS))]


def think(network, speed, step, position, velocity):
    """Each spring's effort, from the order, a clock, and the creature's sense of its own body."""
    phase = 2 * jnp.pi * step * SUBSTEPS * DT / STRIDE_TIME
    posture = position - position.mean(axis=0) - (SHAPE - SHAPE.mean(axis=0))
    signal = jnp.hstack([3 * speed, jnp.sin(phase), jnp.cos(phase), posture.ravel(), 0.1 * velocity.ravel()])
    for weights, biases in network:
        signal = jnp.tanh(signal @ weights + biases)
    return signal


def train(walks, network, iterations):
    schedule = optax.cosine_decay_schedule(0.005, iterations)
    optimiser = optax.chain(optax.clip_by_global_norm(0.1), optax.adam(schedule))

    def cost(network):
        x, y = jnp.unstack(walks(network, SPEEDS), axis=-1)
        lag, stoop = np.outer(SPEEDS, TIMES) - x.mean(axis=-1), SHAPE[:, 1] - y
        return jnp.mean(lag**2) + 5 * jnp.mean(stoop**2)

    @jax.jit
    def improve(network, state):
        loss, gradient = jax.value_and_grad(cost)(network)
        change, state = optimiser.update(gradient, state)
        return optax.apply_updates(network, change), state, loss

    state, losses = optimiser.init(network), []
    for iteration in range(iterations):
        network, state, loss = improve(network, state)
        losses.append(float(loss))
        if iteration % 20 == 0 or iteration == iterations - 1:
            print(f"iteration {iteration:3}  loss {loss:.3e}", flush=True)
    return network, losses


def plot(before, after, losses, output):
    figure, axes = plt.subplot_mosaic("SS;DL", figsize=(10, 6), height_ratios=[3, 4], layout="constrained")
    scene, distance, curve = axes.values()
    poses = [(before[-1, -1], BLUE, 1)] + [(after[-1, STEPS * k // 3 - 1], ORANGE, k / 3) for k in (1, 2, 3)]
    for pose, colour, alpha in poses:
        scene.plot(*pose[SPRINGS].T, color=colour, alpha=alpha)
        scene.plot(*pose.T, "o", color=colour, markersize=5)
    scene.axhspan(-0.07, 0, color="0.85", zorder=0)
    scene.set(title=f"Told to go at {SPEEDS[-1]}: untrained after 3 s, and trained after 1, 2 and 3 s")
    scene.set(ylim=(-0.07, 0.35), yticks=[], aspect="equal")
    distance.plot(TIMES, np.outer(TIMES, SPEEDS), "--", color="0.6")[0].set_label("as told")
    for histories, colour, label in [(before, BLUE, "untrained"), (after, ORANGE, "trained")]:
        distance.plot(TIMES, histories[..., 0].mean(axis=-1).T, color=colour)[0].set_label(label)
    distance.set(title=f"Distance walked, at {len(SPEEDS)} speeds", xlabel="time (s)")
    distance.legend(frameon=False)
    curve.semilogy(losses, color=ORANGE)
    curve.set(title="Loss: lagging behind, and stooping", xlabel="iteration")
    curve.grid(color="0.92")
    figure.savefig(output, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="neural_controller.png")
    options = parser.parse_args()

    ti.init(backend="jax")
    walks = jax.jit(jax.vmap(Walker().walk, in_axes=(None, 0)))
    untrained = new_network(jax.random.key(options.seed))
    trained, losses = train(walks, untrained, options.iterations)

    before, after = (np.array(walks(network, SPEEDS)) for network in (untrained, trained))
    for speed, history in zip(SPEEDS, after):
        print(f"told to go at {speed:5.2f}, it goes at {history[-1, :, 0].mean() / TIMES[-1]:5.2f}")
    plot(before, after, losses, options.output)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
