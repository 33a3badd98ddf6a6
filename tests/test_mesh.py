"""Meshes from arrays and files. Those from the patcher's metadata are in the conformance cases."""

import itertools
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from support import load, start

import taijax as ti
from taijax.mesh import patcher
from taijax.mesh.topology import Kind, Topology

ROOT = Path(__file__).parents[1]
CORNERS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]]
SQUARE = [[2, 0, 1], [1, 3, 2]]
EAGER = pytest.mark.parametrize("backend", ["ref", "numpy"])


def square(backend="numpy", **options):
    start(backend, **options)
    mesh = ti.Mesh.from_arrays(CORNERS, SQUARE)
    for elements in mesh.verts, mesh.edges, mesh.faces:
        elements.place({"a": int})
        elements.a.fill(7)
    return mesh


def launch(mesh, body):
    """Runs one line for each vertex `v`, in which `f` is its first face."""
    source = f"@ti.kernel\ndef run():\n for v in mesh.verts:\n  f = v.faces[0]\n  {body}\nrun()\nti.sync()"
    load(source, mesh=mesh)
    return mesh.verts.a.to_numpy().tolist()


def lists(topology, source, target):
    relation = topology.relation(source, target)
    return [part.tolist() for part in np.split(relation.neighbours, relation.starts[1:])]


def test_the_example_in_the_docs_runs():
    start("numpy")
    (block,) = (ROOT / "docs" / "meshes.md").read_text().split("```python\n")[1:]
    assert len(load(block.split("```")[0])["mesh"].edges) == 5


def test_the_cloth_equals_its_twin_on_plain_arrays():
    start("numpy", default_fp=ti.f64)
    cloth = SimpleNamespace(**runpy.run_path(ROOT / "examples" / "mesh_cloth.py"))
    on_a_mesh, on_arrays = (cloth.simulate(version, 5, 20) for version in (cloth.on_a_mesh, cloth.on_arrays))
    assert on_a_mesh[:, 1].min() < -5e-5
    np.testing.assert_allclose(on_a_mesh, on_arrays, rtol=0, atol=1e-13)


@pytest.mark.parametrize("top", [Kind.EDGE, Kind.FACE, Kind.CELL])
def test_each_relation_meets_its_definition(top):
    rows = np.random.default_rng(top).permutation(list(itertools.combinations(range(7), top + 1)))[:9, ::-1]
    topology, kinds = Topology.of_corners(8, {top: rows}), list(Kind)[: top + 1]
    corners = [[{v} for v in range(8)], *([set(row) for row in lists(topology, k, Kind.VERTEX)] for k in kinds[1:])]
    assert lists(topology, top, Kind.VERTEX) == rows.tolist()
    for kind in kinds[1:]:
        parts = {part for row in rows for part in itertools.combinations(sorted(row), kind + 1)}
        assert sorted(tuple(sorted(part)) for part in corners[kind]) == sorted(parts)

    def touch(a, b):
        if len(a) != len(b):
            return a < b or b < a
        return a | b in corners[1] if len(a) == 1 else len(a - b) == 1

    for source, target in itertools.product(kinds, repeat=2):
        expected = [[k for k, b in enumerate(corners[target]) if touch(a, b)] for a in corners[source]]
        assert list(map(sorted, lists(topology, source, target))) == expected, (source, target)


def test_elements_are_numbered_as_by_the_patcher():
    topology = Topology.of_corners(4, {Kind.FACE: np.array(SQUARE)})
    assert lists(topology, Kind.EDGE, Kind.VERTEX) == [[1, 2], [0, 2], [0, 1], [2, 3], [1, 3]]
    assert lists(topology, Kind.FACE, Kind.EDGE) == [[0, 1, 2], [3, 4, 0]]
    assert lists(topology, Kind.VERTEX, Kind.VERTEX) == [[2, 1], [2, 0, 3], [1, 0, 3], [2, 1]]


def test_faces_whose_indices_would_overflow_one_key_stay_apart():
    last = 2**22 - 1  # As digits in base 2**22, the first vertices of two faces here differ by just 2**64.
    cells = np.array([[0, last - 2, last - 1, last], [2**20, last - 2, last - 1, last]])
    assert Topology.of_corners(last + 1, {Kind.CELL: cells}).count(Kind.FACE) == 7


@EAGER
def test_a_hub_and_a_lone_vertex_have_all_their_neighbours(backend):
    start(backend)
    mesh = ti.Mesh.from_arrays(np.zeros((42, 2)), [[0, k, k + 1] for k in range(1, 40)])
    mesh.verts.place({"a": int})

    @ti.kernel
    def run():
        for v in mesh.verts:
            for u in v.verts:
                v.a += u.id
            if v.faces.size:
                v.a += 1000 * v.faces[v.faces.size - 1].id

    run()
    assert mesh.verts.a.to_numpy().tolist() == [38820, 2, *(1002 * k - 1000 for k in range(2, 40)), 38039, 0]


@EAGER
def test_elements_go_through_funcs_templates_and_objects(backend):
    @ti.func
    def across(edge, vertex):
        return edge.verts[1 if edge.verts[0] == vertex else 0]

    @ti.data_oriented
    class Walker:
        def __init__(self, mesh):
            self.mesh = mesh
            mesh.verts.place({"trip": ti.types.struct(end=int, others=int)})

        @ti.kernel
        def walk(self, twin: ti.template()):
            for v in self.mesh.verts:
                at = v.id
                for _ in range(3):
                    here = twin.verts[at]
                    at = across(here.edges[here.edges.size - 1], here).id
                v.trip.end = at
                v.trip.others = sum([int(u != v) for u in v.faces[0].verts])

    walker = Walker(square(backend, default_ip=ti.i64))
    walker.walk(ti.Mesh.from_arrays(CORNERS, SQUARE))
    assert {key: x.tolist() for key, x in walker.mesh.verts.trip.to_numpy().items()} == {
        "end": [1, 3, 3, 1],
        "others": [2, 2, 2, 2],
    }


MISSING = {
    "v.edges[99]": "index 99 is outside the vertex's edges",
    "v.edges[v.edges.size]": "an index is outside the vertex's edges",
    "v.edges[-1].verts[0]": "index -1 is outside the vertex's edges",
    "f.verts[3 + v.id]": "an index is outside the face's verts",
    "mesh.faces[2 + v.id].edges[0].verts[0]": "an index is outside the mesh's faces",
}


@pytest.mark.parametrize("missing", MISSING)
def test_a_missing_neighbour_is_never_another_element(missing):
    for mesh in lambda: square("ref"), lambda: square(debug=True):
        with pytest.raises(ti.UndefinedBehaviour, match=rf"{MISSING[missing]}.*\[mem.bounds\]"):
            launch(mesh(), f"v.a = {missing}.a")
    assert launch(square(), f"v.a = {missing}.a + {missing}.id") == [-1] * 4
    mesh = square()
    with pytest.raises(ti.UndefinedBehaviour, match=r"\[mem.bounds\]"):
        launch(mesh, f"{missing}.a += 1")
    assert {*mesh.verts.a.to_numpy(), *mesh.edges.a.to_numpy()} == {7}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("v.a = f.verts[3].a", r"index 3 is outside the face's verts, of which there are 3.*\[mem.bounds\]"),
        ("v.a = f.verts[0.5].a", "must be an integer"),
        ("v.a = f.verts[0, 1].a", "the face's verts take one integer index"),
        ("v.b = 1", "the verts have no attribute 'b'; they have a"),
        ("v.a = v.cells.size", "a mesh of faces has no cells"),
        ("a, b = v.edges", "the number of the vertex's edges is known only at run time"),
        ("v.a = v == f", "can be compared only with another"),
        ("v.id = 0", "read-only"),
    ],
)
def test_mistakes_in_a_kernel_are_named(body, cause):
    with pytest.raises((ti.TaichiCompilationError, ti.UndefinedBehaviour), match=cause):
        launch(square(), body)


@pytest.mark.parametrize(
    ("vertices", "indices", "cause"),
    [
        (CORNERS, [[0, 1, 2], [1, 4, 2]], r"face 1, \[1, 4, 2\], has vertex 4, but the vertices go from 0 to 3"),
        (CORNERS, [[0, 1, 2, -1]], r"cell 0, \[0, 1, 2, -1\], has vertex -1"),
        (CORNERS, [[0, 1, 2], [3, 1, 3]], r"face 1, \[3, 1, 3\], has vertex 3 twice"),
        (CORNERS, [[0, 1, 2.0]], "integer indices, not by float64"),
        (CORNERS, [0, 1, 2], r"shape \(3,\)"),
        (CORNERS, np.zeros((0, 3), int), r"shape \(0, 3\)"),
        (CORNERS, [[0, 1, 2, 3, 0]], "2, 3 or 4 vertices"),
        (CORNERS, [[0, 1, 2], [0, 1]], "the same length"),
        (np.transpose(CORNERS), SQUARE, r"vertices of a mesh need an array of shape .* not \(3, 4\)"),
    ],
)
def test_bad_arrays_are_refused(vertices, indices, cause):
    with pytest.raises(ValueError, match=cause):
        ti.Mesh.from_arrays(vertices, indices)


def test_a_refused_place_adds_nothing():
    mesh = square()
    for name, kind in ("a", int), ("id", int), ("place", int), ("b", "text"):
        with pytest.raises(ti.TaichiCompilationError, match=repr(name)):
            mesh.verts.place({"fine": int, name: kind})
    with pytest.raises(AttributeError, match=r"verts\.a cannot be set"):
        mesh.verts.a = ti.field(int, 4)
    assert mesh.verts.keys == ["a"]


@pytest.mark.parametrize("form", ["ref", "jax", "jax-accelerator"])
def test_a_relation_can_first_be_used_while_a_gradient_is_taken(form):
    start(form)
    mesh, loss = ti.Mesh.from_arrays(CORNERS, SQUARE), ti.field(float, (), needs_grad=True)
    mesh.verts.place({"h": float}, needs_grad=True)

    @ti.kernel
    def measure():
        for v in mesh.verts:
            for u in v.verts:
                loss[None] += v.h * u.h

    @ti.functional
    def energy(heights):
        mesh.verts.h.from_jax(heights)
        measure()
        return loss[None]

    heights, expected = np.float32([1, 2, 4, 8]), [12, 26, 22, 12]
    if form != "ref":
        assert jax.jit(jax.grad(energy))(heights).tolist() == expected
    mesh.verts.h.from_numpy(heights)
    with ti.ad.Tape(loss):
        measure()
    assert mesh.verts.h.grad.to_numpy().tolist() == expected


def triangle_metadata(value=(2, 0, 1)):
    def elements(order, count):
        bounds = {"owned_offsets": [0, count], "total_offsets": [0, count]}
        return {"order": order, "num": count, "l2g_mapping": list(range(count)), **bounds}

    return {
        "elements": [elements(0, 3), elements(1, 3), elements(2, 1)],
        "relations": [{"from_order": 2, "to_order": 0, "value": value}],
        "attrs": {"x": [0] * 9},
    }


def test_a_builder_uses_the_relations_that_follow_from_its_metadata(tmp_path):
    start("numpy")
    (tmp_path / "mesh.json").write_text(json.dumps(triangle_metadata()))
    builder = ti.TriMesh()
    builder.verts.place({"a": int}, reorder=True)
    mesh = builder.build(ti.Mesh.load_meta(tmp_path / "mesh.json"))
    assert launch(mesh, "v.a = f.verts[v.id].id") == [2, 0, 1]
    with pytest.raises(ti.TaichiRuntimeError, match="add 'EV' to its relations"):
        launch(mesh, "v.a = v.edges.size")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (triangle_metadata([0, 1, 3]), "face 0 has vertex 3, which its patch does not list"),
        (triangle_metadata([0, 1]), "do not fit together"),
        ({}, "no entry for 'elements'"),
    ],
)
def test_bad_metadata_is_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        ti.Mesh.generate_meta(data)


def test_the_patcher_reads_and_joins_files(tmp_path):
    start("numpy")
    obj = "# quad\r\nv 0 0 0\r\nv 1 0 0 1\r\nvn 0 0 1\r\nv 0 1 0\r\nv 1 1 0\r\nf 1//1 2/1/1 -1 3\r\n"
    (tmp_path / "quad.obj").write_bytes(obj.encode("utf-8-sig"))
    (tmp_path / "tet.1.node").write_text("4 3 0 1\n1 0 0 0 9\n2 1 0 0 9\n3 0 1 0 9\n4 1 1 0 9\n# made by hand\n")
    (tmp_path / "tet.1.ele").write_text("1 4 0\n1 4 1 2 3\n")
    raw = patcher.load_mesh_rawdata(tmp_path / "tet.1.node")
    assert (raw[0].tolist(), raw[3].tolist()) == (CORNERS, [[3, 0, 1, 2]])
    mesh = patcher.load_mesh([{0: CORNERS, 2: SQUARE}, str(tmp_path / "quad.obj")], relations=["FV"], cache=True)
    mesh.verts.place({"a": int})
    assert launch(mesh, "v.a = 10 * f.id + f.verts[2].id") == [1, 1, 1, 12, 27, 27, 36, 27]
    assert mesh.get_position_as_numpy().tolist() == 2 * CORNERS


def test_the_patcher_keeps_edges_that_it_is_given():
    edges = [[3, 2], [0, 1], [2, 1], [1, 3], [2, 0]]
    topology = patcher.mesh2meta({0: CORNERS, 1: edges, 2: SQUARE}).topology
    assert lists(topology, Kind.FACE, Kind.EDGE) == [[2, 4, 1], [0, 3, 2]]
    with pytest.raises(ValueError, match="each edge of its faces"):
        patcher.mesh2meta({0: CORNERS, 1: edges[1:], 2: SQUARE}).topology.relation(Kind.FACE, Kind.EDGE)


def test_the_patcher_names_what_it_cannot_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "meshio", None)
    (tmp_path / "bad.obj").write_text("v 0 0 zero\n")
    for source, cause in (
        (tmp_path / "bad.obj", r"bad\.obj cannot be read as a mesh: .*'zero'"),
        (tmp_path / "other.ply", "install meshio"),
        ([{0: CORNERS, 2: SQUARE}, {0: CORNERS[:3], 2: SQUARE}], "mesh 1: face 1"),
        ({0: CORNERS, 3: SQUARE}, r"shape \(n, 4\)"),
        (CORNERS[0], "a file's name, or a dict"),
    ):
        with pytest.raises(ti.TaichiRuntimeError, match=cause):
            patcher.load_mesh(source)
