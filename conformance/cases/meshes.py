"""Meshes. Their metadata is written here from the definitions, so no patcher is needed."""

import itertools

import numpy as np
import taichi as ti

KINDS = ("verts", "edges", "faces", "cells")
POSITIONS = [[0, 0, 0], [1, 0, 0], [0, 2, 0], [0, 0, 3], [1, 2, 3], [4, 1, 1]]
CELLS = [(2, 0, 1, 3), (4, 3, 2, 1), (1, 5, 3, 4)]
ELEMENTS = [sorted({part for cell in CELLS for part in itertools.combinations(sorted(cell), n)}) for n in (1, 2, 3)]
ELEMENTS.append(CELLS)


def neighbours(source, target):
    """For each element. Those of its own kind share all their vertices but one with it, or for a vertex an edge."""

    def touch(a, b):
        if source == target:
            return len(set(a) & set(b)) == source if source else tuple(sorted(a + b)) in ELEMENTS[1]
        return set(a) <= set(b) or set(b) <= set(a)

    if (source, target) == (3, 0):
        return [list(cell) for cell in CELLS]
    return [[k for k, b in enumerate(ELEMENTS[target]) if touch(a, b)][::-1] for a in ELEMENTS[source]]


def metadata():
    """Two patches, which own the odd and the even elements, and list the others after their own."""
    owned = [[list(range(start, len(kind), 2)) for start in (1, 0)] for kind in ELEMENTS]
    listed = [[odd + even, even + odd] for odd, even in owned]
    elements, relations = [], []
    for order, (first, second) in enumerate(listed):
        count, reordered = len(first), np.argsort(first)
        sizes = {"owned_offsets": [0, count // 2, count], "total_offsets": [0, count, 2 * count]}
        maps = {"l2g_mapping": first + second, "g2r_mapping": reordered, "l2r_mapping": reordered[first + second]}
        elements.append({"order": order, "num": count, "max_num_per_patch": 32, **sizes, **maps})
    for source, target in itertools.product(range(4), repeat=2):
        lists, value, offset, patch_offset = neighbours(source, target), [], [], []
        for patch, members in enumerate((listed if source > target else owned)[source]):
            patch_offset.append(len(value))
            offset += itertools.accumulate((len(lists[k]) for k in members), initial=0)
            value += [listed[target][patch].index(other) for k in members for other in lists[k]]
        lookup = {"value": value, "offset": offset, "patch_offset": patch_offset}
        relations.append({"from_order": source, "to_order": target, **lookup})
    attributes = {"x": np.ravel(POSITIONS).astype(np.float32)}
    return ti.Mesh.generate_meta({"num_patches": 2, "elements": elements, "relations": relations, "attrs": attributes})


def build(**attributes):
    mesh = ti.Mesh._create_instance(metadata())  # As the patcher does.
    for kind, members in attributes.items():
        getattr(mesh, kind).place(members)
    return mesh


def case_counts_and_positions():
    """[mesh.build] From the rule."""
    shared = metadata()
    first, second = ti.Mesh._create_instance(shared), ti.Mesh._create_instance(shared)
    yield [len(getattr(first, kind)) for kind in KINDS], [6, 12, 10, 3]
    yield first.get_position_as_numpy(), POSITIONS
    for mesh in first, second:
        mesh.cells.place({"mark": ti.i32})
    first.cells.mark.fill(1)
    yield second.cells.mark.to_numpy(), [0, 0, 0]


def case_attributes_are_fields(reorder=(False, True)):
    """[mesh.attribute, mesh.for] From Python."""
    mesh = build()
    mesh.verts.place({"count": ti.i32, "pair": ti.math.ivec2}, reorder=reorder, layout=ti.Layout.AOS)
    mesh.verts.pair.from_numpy(np.arange(12, dtype=np.int32).reshape(6, 2))

    @ti.kernel
    def run():
        for v in mesh.verts:
            v.count += v.id + 1
            v.pair.y = 10 * mesh.verts.pair[v.id].x

    run()
    yield mesh.verts.count.to_numpy(), [1, 2, 3, 4, 5, 6]
    yield mesh.verts.pair[4].to_list(), [8, 80]
    yield lambda: mesh.verts.place({"count": ti.f32}), {"refused": "SyntaxError"}
    yield lambda: mesh.verts.place({"edges": ti.f32}), {"refused": "SyntaxError"}


def in_base_3(ids):
    return int(np.polyval(np.add(ids, 1), 3))


def case_relations(kind=KINDS):
    """[mesh.relation, mesh.for] From the definitions."""
    mesh = build(**{kind: {"digits": ti.math.ivec4}})
    elements = getattr(mesh, kind)

    @ti.func
    def digits(others: ti.template()):
        number = 0
        for k in range(others.size):
            number = 3 * number + others[k].id + 1
        return number

    @ti.kernel
    def run():
        for e in elements:
            e.digits = [digits(e.verts), digits(e.edges), digits(e.faces), digits(e.cells)]

    run()
    yield elements.digits.to_numpy().T, [list(map(in_base_3, neighbours(KINDS.index(kind), k))) for k in range(4)]


def case_loops_over_neighbours():
    """[mesh.relation] From the definitions."""
    mesh = build(verts={"digits": ti.i32})

    @ti.kernel
    def run():
        for v in mesh.verts:
            for c in v.cells:
                for corner in c.verts:
                    v.digits = 3 * v.digits + corner.id + 1

    run()
    yield mesh.verts.digits.to_numpy(), [in_base_3([k for c in cells for k in CELLS[c]]) for cells in neighbours(0, 3)]


def case_elements_in_variables_and_funcs():
    """[mesh.element, mesh.relation, mesh.hint] From Python."""
    mesh = build(verts={"hits": ti.i32}, cells={"patch": ti.i32})

    @ti.func
    def hit(vertex, amount):
        vertex.hits += amount

    @ti.kernel
    def run():
        ti.mesh_local(mesh.verts.hits)
        for c in mesh.cells:
            first = c.verts[0]
            hit(first, 100)
            for k in range(6):
                e = c.edges[k]
                e.verts[1].hits += 1
            c.patch = ti.mesh_patch_idx()

    @ti.kernel
    def reassign():
        for c in mesh.cells:
            v = c.verts[0]
            v = c.verts[1]

    run()
    yield mesh.verts.hits.to_numpy(), [3, 108, 103, 3, 101, 0]
    yield mesh.cells.patch.to_numpy(), [{"one of": [0, 1]}] * 3
    yield reassign, {"refused": "SyntaxError"}


def case_a_neighbour_past_the_end():
    """[mesh.outside, mem.bounds] From Python."""
    mesh = build(faces={"other": ti.i32})

    @ti.kernel
    def run(fewest: ti.i32):
        for f in mesh.faces:
            second = f.cells[1]
            if f.cells.size >= fewest:
                f.other = second.id + 1

    run(2)
    yield mesh.faces.other.to_numpy(), [cells[1] + 1 if cells[1:] else 0 for cells in neighbours(2, 3)]
    yield lambda: run(1), {"undefined": "mem.bounds"}


def case_gradient():
    """[mesh.gradient] From calculus."""
    mesh, loss = build(), ti.field(ti.f32, (), needs_grad=True)
    mesh.verts.place({"height": ti.f32}, needs_grad=True)
    mesh.verts.height.from_numpy(np.arange(6, dtype=np.float32))

    @ti.kernel
    def measure():
        for e in mesh.edges:
            loss[None] += (e.verts[0].height - e.verts[1].height) ** 2

    with ti.ad.Tape(loss):
        measure()
    yield (
        mesh.verts.height.grad.to_numpy(),
        [2 * sum(v - u for u in around) for v, around in enumerate(neighbours(0, 0))],
    )
