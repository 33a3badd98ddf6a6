"""Fit a stiffening spring to noisy measurements by Newton's method, with jax.hessian through an implicit integrator.

Each time step solves its equation in a `while` loop, whose number of trips is known only as it runs.
"""

import argparse

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import taijax as ti

NAMES, TRUTH, GUESS = ("stiffness", "hardening", "damping"), (4.0, 3.0, 0.5), (2.0, 1.0, 1.5)
RELEASES, DT, STEPS, NOISE = (0.6, 1.5), 0.08, 75, 0.05
BLUE, ORANGE = "#2878b8", "#e8643c"


@ti.data_oriented
class Spring:
    """x'' = -stiffness x - hardening x^3 - damping x', let go from rest at each of `RELEASES`."""

    def __init__(self):
        self.state = ti.Vector.field(2, float, len(RELEASES))  # position and velocity
        self.track = ti.field(float, (STEPS, len(RELEASES)))

    @ti.kernel
    def advance(self, step: int, stiffness: float, hardening: float, damping: float):
        """The implicit midpoint rule: solve for the velocity halfway through the step."""
        for r in self.state:
            x, v = self.state[r]
            halfway, correction = v, 1.0
            while abs(correction) > 1e-10:
                at = x + DT / 2 * halfway
                residual = halfway - v + DT / 2 * (stiffness * at + hardening * at**3 + damping * halfway)
                slope = 1 + DT / 2 * (DT / 2 * (stiffness + 3 * hardening * at**2) + damping)
                correction = residual / slope
                halfway -= correction
            self.state[r] = [x + DT * halfway, 2 * halfway - v]
            self.track[step, r] = self.state[r].x

    @ti.functional
    def motion(self, parameters):
        self.state.from_jax(jnp.array([[x, 0.0] for x in RELEASES]))
        ti.repeat(STEPS, lambda step: self.advance(step, *parameters))
        return self.track.to_jax()


def descend(name, loss, direction, iterations):
    """Go the way that `direction` points, halving each step until it lowers the loss. Gives every point visited."""
    points = [np.array(GUESS)]
    for iteration in range(iterations):
        here = points[-1]
        level, step = loss(here), np.array(direction(here))
        print(f"{name} iteration {iteration:3}  loss {level:.6e}", flush=True)
        trials = (here + step / 2**halvings for halvings in range(30))
        points.append(next((x for x in trials if (x > 0).all() and loss(x) < level), here))
    return points


def plot(motion, measured, fit, slopes, output):
    figure, (scene, curve) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=[3, 2], layout="constrained")
    time = DT * np.arange(1, STEPS + 1)
    scene.plot(time, measured, ".", color="0.45", markersize=4)[0].set_label("measured")
    scene.plot(time, motion(np.array(GUESS)), "--", color="0.7")[0].set_label("first guess")
    scene.plot(time, motion(fit), color=ORANGE)[0].set_label("Newton's fit")
    scene.set(title="A spring let go from two positions", xlabel="time", ylabel="position")
    scene.legend(frameon=False)
    for (name, sizes), colour in zip(slopes.items(), [BLUE, ORANGE]):
        curve.semilogy(sizes, "o-", color=colour, markersize=4, label=name)
    curve.set(title="Size of the loss's gradient", xlabel="iteration")
    curve.locator_params(axis="x", integer=True)
    curve.grid(color="0.92")
    curve.legend(frameon=False)
    figure.savefig(output, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=15)
    parser.add_argument("--output", default="newton_fit.png")
    options = parser.parse_args()

    jax.config.update("jax_enable_x64", True)
    ti.init(backend="jax", default_fp=ti.f64)
    motion = jax.jit(Spring().motion)
    measured = motion(np.array(TRUTH)) + np.random.default_rng(0).normal(0, NOISE, (STEPS, len(RELEASES)))

    loss = jax.jit(lambda parameters: jnp.mean((motion(parameters) - measured) ** 2))
    gradient, hessian = jax.jit(jax.grad(loss)), jax.jit(jax.hessian(loss))

    def newton(parameters):
        # Far from the fit a curvature may be negative, and its sign would turn the step uphill.
        curvatures, axes = np.linalg.eigh(hessian(parameters))
        return -axes @ (axes.T @ gradient(parameters) / abs(curvatures))

    methods = {"gradient descent": lambda parameters: -20 * gradient(parameters), "Newton": newton}
    visited = {name: descend(name, loss, direction, options.iterations) for name, direction in methods.items()}
    fit = visited["Newton"][-1]
    # The Hessian also says how well the measurements pin each parameter down.
    variances = np.diag(np.linalg.inv(hessian(fit))) * 2 * loss(fit) / measured.size
    for name, value, variance, truth in zip(NAMES, fit, variances, TRUTH):
        print(f"{name} {value:.3f} +- {variance**0.5:.3f} (truly {truth})")

    slopes = {name: [np.linalg.norm(gradient(x)) for x in points] for name, points in visited.items()}
    plot(motion, measured, fit, slopes, options.output)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
