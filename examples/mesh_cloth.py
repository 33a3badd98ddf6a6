"""A cloth that hangs by two corners in a wind, written on a mesh and again on plain arrays. The two agree.

python examples/mesh_cloth.py --size 64 --steps 2000
"""

import argparse

import numpy as np

import taijax as ti

DT, STIFFNESS, DAMPING, DRAG = 2e-4, 2e6, 2.0, 4.0
GRAVITY, WIND = ti.Vector([0.0, -9.8, 0.0]), ti.Vector([0.0, 1.0, 2.0])


def square(size):
    """The positions and the triangles of a flat sheet."""
    u, v = np.mgrid[0 : 1 : size * 1j, 0 : 1 : size * 1j].reshape(2, -1)
    corner = np.arange(size * size).reshape(size, size)[:-1, :-1].reshape(-1, 1)
    return np.stack([u, 0 * u, v], axis=1), np.concatenate([corner + [0, 1, size], corner + [1, size + 1, size]])


@ti.func
def pull(a, b, rest):
    return STIFFNESS * ((b - a).norm() - rest) * (b - a).normalized()


@ti.func
def push(a, b, c):
    normal = (b - a).cross(c - a).normalized()
    return DRAG / 6 * normal.dot(WIND) * normal


@ti.func
def move(x: ti.template(), velocity: ti.template(), force: ti.template()):
    if x.z != 0 or 0 < x.x < 1:  # Two corners are pinned.
        velocity += DT * (force + GRAVITY - DAMPING * velocity)
        x += DT * velocity
    force = 0


def on_a_mesh(positions, triangles):
    mesh = ti.Mesh.from_arrays(positions, triangles)
    mesh.verts.place({"x": ti.math.vec3, "velocity": ti.math.vec3, "force": ti.math.vec3})
    mesh.edges.place({"rest": float})
    mesh.verts.x.from_numpy(positions)

    @ti.kernel
    def measure():
        for e in mesh.edges:
            e.rest = (e.verts[1].x - e.verts[0].x).norm()

    @ti.kernel
    def step():
        for e in mesh.edges:
            a, b = e.verts
            force = pull(a.x, b.x, e.rest)
            a.force += force
            b.force -= force
        for f in mesh.faces:
            force = push(f.verts[0].x, f.verts[1].x, f.verts[2].x)
            for v in f.verts:
                v.force += force
        for v in mesh.verts:
            move(v.x, v.velocity, v.force)

    measure()
    return step, mesh.verts.x


def on_arrays(positions, triangles):
    pairs = np.unique(np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0)
    x, velocity, forces = (ti.Vector.field(3, float, len(positions)) for _ in range(3))
    edges, faces = ti.Vector.field(2, int, len(pairs)), ti.Vector.field(3, int, len(triangles))
    rest = ti.field(float, len(pairs))
    x.from_numpy(positions)
    edges.from_numpy(pairs)
    faces.from_numpy(triangles)

    @ti.kernel
    def measure():
        for e in edges:
            rest[e] = (x[edges[e][1]] - x[edges[e][0]]).norm()

    @ti.kernel
    def step():
        for e in edges:
            a, b = edges[e]
            force = pull(x[a], x[b], rest[e])
            forces[a] += force
            forces[b] -= force
        for f in faces:
            force = push(x[faces[f][0]], x[faces[f][1]], x[faces[f][2]])
            for k in ti.static(range(3)):
                forces[faces[f][k]] += force
        for v in x:
            move(x[v], velocity[v], forces[v])

    measure()
    return step, x


def simulate(cloth, size, steps):
    step, x = cloth(*square(size))
    for _ in range(steps):
        step()
    return x.to_numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=32, help="vertices along a side")
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()
    ti.init(default_fp=ti.f64)
    mesh, arrays = (simulate(cloth, options.size, options.steps) for cloth in (on_a_mesh, on_arrays))
    print(f"the cloth has sunk by {-mesh[:, 1].min():.4f}; the two versions differ by {abs(mesh - arrays).max():.1e}")
