"""What gradients cost.

Run by itself, it times each problem's gradient against its forward run, by a Tape and by `jax.grad`, and then measures
the memory of a long rollout. As a suite for compare.py, it times the Tapes that Taichi can run beside Taichi's.
"""

import argparse
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from building import registrar, uniform
from measure import peak_megabytes
from workloads import material_points

WORKLOADS, PROBLEMS = {}, {}
problem = registrar(PROBLEMS)


class Problem(NamedTuple):
    parameter: Any
    loss: Any
    run: Callable
    """Takes a function like `ti.repeat`."""
    reset: Callable = lambda: None


@problem(small=64, large=256)
def wave(ti, n):
    """64 steps of a time-indexed wave equation."""
    steps = 64
    start = ti.field(ti.f32, (n, n), needs_grad=True)
    u = ti.field(ti.f32, (steps, n, n), needs_grad=True)
    loss = ti.field(ti.f32, (), needs_grad=True)
    start.from_numpy(uniform(n, n))

    @ti.kernel
    def seed():
        for i, j in start:
            u[1, i, j] = start[i, j]

    @ti.kernel
    def propagate(t: ti.i32):
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            c = u[t - 1, i, j]
            lap = u[t - 1, i - 1, j] + u[t - 1, i + 1, j] + u[t - 1, i, j - 1] + u[t - 1, i, j + 1] - 4 * c
            u[t, i, j] = 1.9 * c - 0.95 * u[t - 2, i, j] + 0.1 * ti.tanh(lap)

    @ti.kernel
    def energy():
        for i, j in start:
            loss[None] += u[steps - 1, i, j] ** 2

    def run(repeat):
        seed()
        repeat(steps - 2, lambda step: propagate(step + 2))
        energy()

    return Problem(start, loss, run)


@problem(small=64, large=4096)
def springs(ti, n):
    """256 steps of a mass-spring system: many small launches."""
    steps, links, dt = 256, 4 * n, 2e-3
    rng = np.random.default_rng(0)
    ends = ti.Vector.field(2, ti.i32, links)
    rest = ti.field(ti.f32, links, needs_grad=True)
    x, v, force = (ti.Vector.field(2, ti.f32, (steps, n), needs_grad=True) for _ in range(3))
    loss = ti.field(ti.f32, (), needs_grad=True)
    first = rng.integers(0, n, links)
    ends.from_numpy(np.stack([first, (first + rng.integers(1, 9, links)) % n], 1).astype(np.int32))
    rest.from_numpy(0.2 + 0.1 * uniform(links))
    places = ti.Vector.field(2, ti.f32, n)
    places.from_numpy(uniform(n, 2, seed=1))

    @ti.kernel
    def place():
        for i in places:
            x[0, i] = places[i]

    @ti.kernel
    def pull(t: ti.i32):
        for s in ends:
            a, b = ends[s].x, ends[s].y
            d = x[t - 1, b] - x[t - 1, a]
            length = d.norm(1e-4)
            f = 10 * (length - rest[s]) * d / length
            force[t, a] += f
            force[t, b] -= f

    @ti.kernel
    def move(t: ti.i32):
        for i in range(n):
            u = 0.99 * v[t - 1, i] + dt * force[t, i]
            v[t, i] = u
            x[t, i] = x[t - 1, i] + dt * u

    @ti.kernel
    def spread():
        for i in range(n):
            loss[None] += x[steps - 1, i].norm_sqr()

    def run(repeat):
        place()
        repeat(steps - 1, lambda step: (pull(step + 1), move(step + 1)))
        spread()

    return Problem(rest, loss, run, lambda: force.fill(0))


@problem(small=2048, large=50_000)
def mpm(ti, n, steps=50):
    """The `mpm` workload, which overwrites all its fields at each step."""
    substep, v = material_points(ti, n)
    loss = ti.field(ti.f32, ())
    ti.root.lazy_grad()

    @ti.kernel
    def energy():
        for p in v:
            loss[None] += v[p].norm_sqr()

    return Problem(v, loss, lambda repeat: (repeat(steps, lambda _: substep()), energy()))


@problem(small=1024, large=100_000)
def pendulums(ti, n):
    """Each swings in a `while` until it crosses the middle, some hundreds of steps."""
    angle, loss = ti.field(ti.f32, n, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    angle.from_numpy(0.2 + 2 * uniform(n))

    @ti.kernel
    def swing():
        for i in angle:
            at, speed = angle[i], 0.0
            while at > 0:
                speed -= 0.005 * ti.sin(at)
                at += 0.005 * speed
            loss[None] += speed**2

    return Problem(angle, loss, lambda repeat: swing())


def in_turn(count, body):
    for step in range(count):
        body(step)


def tape(ti, made):
    made.reset()
    with ti.ad.Tape(made.loss):
        made.run(in_turn)


def taped(build):
    def workload(ti, n):
        made = build(ti, n)
        return lambda: tape(ti, made), made.parameter.grad.to_numpy

    return workload


WORKLOADS.update({f"{name}_grad": (taped(PROBLEMS[name][0]), PROBLEMS[name][1]) for name in ("wave", "springs")})


def as_function(ti, made):
    @ti.functional
    def loss(parameter):
        made.reset()
        made.parameter.from_jax(parameter)
        made.run(ti.repeat)
        return made.loss.to_jax()

    return loss


def milliseconds(*steps):
    """The median of each. They take turns, so that the machine's moods affect them alike."""
    rounds = []
    while len(rounds) < 9 or np.sum(rounds[2:]) < 2:
        rounds.append([timeit.timeit(step, "gc.enable()", number=1) for step in steps])
    return 1e3 * np.median(rounds[2:], axis=0)


def ratios(name, size):
    import jax

    import taijax as ti

    build, sizes = PROBLEMS[name]
    ti.init()
    made = build(ti, sizes[size])
    start, loss = made.parameter.to_jax(), as_function(ti, made)
    value, gradient = jax.jit(loss), jax.jit(jax.grad(loss))
    traced = milliseconds(lambda: value(start).block_until_ready(), lambda: gradient(start).block_until_ready())
    launched = milliseconds(lambda: (made.reset(), made.run(in_turn), ti.sync()), lambda: (tape(ti, made), ti.sync()))
    cells = (f"{forward:9.2f} {both:9.2f} {both / forward:6.1f}" for forward, both in (launched, traced))
    print(f"{name + ' ' + size:16}", *cells, flush=True)


def long_rollout(steps):
    import jax

    import taijax as ti

    made = mpm(ti, PROBLEMS["mpm"][1]["small"], steps)
    began = time.perf_counter()
    gradient = np.asarray(jax.jit(jax.grad(as_function(ti, made)))(made.parameter.to_jax()))
    megabytes = peak_megabytes()
    if not (np.isfinite(gradient).all() and gradient.any()):
        sys.exit("the gradient is zero or not finite")
    print(f"mpm small, {steps} steps: {time.perf_counter() - began:.1f} s with compilation, {megabytes:.0f} MB at most")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="problem", help=f"of {', '.join(PROBLEMS)} (default: all)")
    parser.add_argument("--rollout", type=int, metavar="STEPS", help="only measure the memory of so many steps")
    args = parser.parse_args()
    if args.rollout:
        return long_rollout(args.rollout)
    print(f"{'ms':16} {'forward':>9} {'Tape':>9} {'ratio':>6} {'jax.jit':>9} {'jax.grad':>9} {'ratio':>6}")
    for name in args.names or PROBLEMS:
        for size in "small", "large":
            ratios(name, size)
    return None if args.names else subprocess.run([sys.executable, __file__, "--rollout", "10000"], check=True)


if __name__ == "__main__":
    main()
