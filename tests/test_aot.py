"""A saved module runs as its source did, and its files are safe to write and to read."""

import dataclasses
import importlib
import json
import os
import pkgutil
import subprocess
import sys
import types
import zipfile
from pathlib import Path
from unittest import mock

import jax
import jax.extend
import numpy as np
import pytest
from support import start

import taijax as ti
from taijax.aot import files, metadata, stored_ir
from taijax.graph import Arg, ArgKind, GraphBuilder
from taijax.ir import nodes as ir
from taijax.ir.ops import ATOMIC_OPS, OPS

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "tests/samples/format_1.tcm"


@ti.kernel
def axpy(a: float, x: ti.types.ndarray(ti.f32, 1), y: ti.types.ndarray(ti.f32, 1)) -> float:
    total = 0.0
    for i in range(y.shape[0]):
        y[i] += a * x[i]
        total += y[i]
    return total


@ti.kernel
def scatter(target: ti.template(), count: ti.template()):
    for i in range(count):
        target[i] = ti.random(int)


@pytest.fixture
def reloaded(tmp_path):
    def reload(module, form=None, **options):
        module.archive(tmp_path / "module.tcm")
        if form:
            start(form, **options)
        return ti.aot.load(tmp_path / "module.tcm")

    return reload


def module_of(kernel, **template_args):
    module = ti.aot.Module()
    module.add_kernel(kernel, template_args)
    return module


def counting_module(count):
    x, module = ti.field(int, 3), ti.aot.Module()
    x.fill(count)
    module.add_field("../x", x)
    module.add_kernel(axpy, name="/a/b")
    return module


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


# Running


def test_mpm_gives_the_same_bits_in_a_process_without_its_source(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from workloads import material_points

    start("jax")
    substep, v = material_points(ti, 256)
    module = module_of(substep)
    module.add_field("v", v)
    module.archive(tmp_path / "mpm.tcm")
    program = """if True:
        import numpy as np, taijax as ti
        loaded = ti.aot.load("mpm.tcm")
        for _ in range(10):
            loaded.kernels["substep"]()
        np.save("v.npy", loaded.fields["v"].to_numpy())
    """
    environment, before = os.environ | {"PYTHONPATH": str(ROOT)}, v.to_numpy()
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=environment) as child:
        for _ in range(10):
            substep()
        after = v.to_numpy()
    assert child.returncode == 0
    assert (after != before).all()
    np.testing.assert_equal(np.load(tmp_path / "v.npy"), after)


def test_arrays_of_any_length_and_library_even_if_passed_twice(engine, reloaded):
    kernel = reloaded(module_of(axpy), engine).kernels["axpy"]
    x, y = ti.ndarray(float, 3), np.ones(5, np.float32)
    x.fill(1)
    assert (kernel(2, x, x), kernel(y=y, x=np.arange(5, dtype="f"), a=2)) == (9, 25)
    assert (x.to_numpy().tolist(), y.tolist()) == ([3, 3, 3], [1, 3, 5, 7, 9])
    with pytest.raises(ti.TaichiRuntimeTypeError, match="an array of f32 is needed"):
        kernel(2, x, ti.ndarray(int, 3))
    with pytest.raises(ti.TaichiSyntaxError, match="missing a required argument: 'y'"):
        kernel(2, x)


def test_templates_draw_the_same_numbers_and_raise_their_faults(engine, reloaded):
    start(engine, random_seed=5)
    x, module = ti.field(int, 4), ti.aot.Module()
    module.add_field("x", x)
    with module.add_kernel_template(scatter) as template:
        template.instantiate(count=4, target=x)
        template.instantiate(count=5, target=x)
    scatter(x, 4), scatter(x, 4)
    drawn = x.to_numpy()
    x.fill(0)
    loaded = reloaded(module, engine, random_seed=5)
    for _ in range(2):
        loaded.kernels["scatter[target=x, count=4]"]()
    np.testing.assert_equal(loaded.fields["x"].to_numpy(), drawn)
    with pytest.raises(ti.UndefinedBehaviour, match=r"(?s)test_aot.py.*outside.*target\[i\] = "):
        loaded.kernels["scatter[target=x, count=5]"]()
        ti.sync()


def test_a_tape_differentiates_a_loaded_kernel(engine, reloaded):
    kernel = reloaded(module_of(axpy)).kernels["axpy"]
    x, y = ti.ndarray(float, 2, needs_grad=True), ti.ndarray(float, 1, needs_grad=True)
    with ti.ad.Tape(y):
        kernel(3, x, y)
    assert x.grad.to_numpy().tolist() == [3, 0]


def test_methods_struct_fields_marks_and_the_formats_of_a_graph(reloaded):
    start("numpy")

    @ti.data_oriented
    class Probe:
        cells = ti.Struct.field({"mass": float}, shape=2)

        @ti.kernel
        def read(self, image: ti.types.texture(1)):
            self.cells[1].mass = image.fetch(0, 0).x

    builder, module, image = GraphBuilder(), ti.aot.Module(), ti.Texture(ti.Format.r32f, (1,))
    builder.dispatch(Probe().read, Arg(ArgKind.TEXTURE, "image", ndim=1))
    module.add_graph("probe", builder.compile(), {"image": image})
    module.add_field("cells", Probe.cells)
    module.add_exports(types.SimpleNamespace(axpy=ti.aot.export(ti.aot.export_as("other")(axpy)), scatter=scatter))
    loaded = reloaded(module)
    image.from_numpy(np.array([2.5]))
    loaded.graphs["probe"].run({"image": image})
    assert (loaded.fields["cells.mass"][1], Probe.cells[1].mass, list(loaded.kernels)) == (2.5, 0, ["other", "axpy"])
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"Format\.r32f is needed"):
        loaded.graphs["probe"].run({"image": ti.Texture(ti.Format.rgba8, (1,))})


def test_check_finds_a_race_in_a_loaded_kernel(command, script, tmp_path):
    @ti.kernel
    def shift(a: ti.types.ndarray(int, 1)):
        for i in range(3):
            a[i] = a[i + 1] + 1

    start("ref")
    module_of(shift).save(tmp_path / "m")
    status, output = command(
        "check", script(f"ti.aot.load({str(tmp_path / 'm')!r}).kernels['shift'](ti.i32.ndarray(4))")
    )
    assert status == 1
    assert "par.race" in output


def test_stablehlo_runs_on_plain_jax_and_holds_no_callback(reloaded):
    start("numpy", debug=True)
    table = ti.Vector.field(2, ti.f64, 3)

    @ti.kernel
    def gather(x: ti.types.ndarray(), at: int) -> ti.f64:
        assert at > 0, "too low"
        print(at)
        for i in x:
            x[i] = table[i].y
        return table[at].x

    kernel = reloaded(module_of(gather, x=np.zeros(3, "f"))).kernels["gather"]
    described, client = kernel.metadata.stablehlo, jax.extend.backend.get_backend("cpu")
    assert [x.name for x in described.inputs + described.outputs] == ["at", "x", "table", "x", "result", "fault"]
    assert b"custom_call" not in kernel.stablehlo
    assert str(ROOT).encode() not in kernel.stablehlo
    program = client.compile_and_load(kernel.stablehlo, client.devices()[:1])

    def inputs(at, length=3):
        return [jax.numpy.asarray(x) for x in (np.int32(at), np.zeros(length, "f"), np.arange(6.0).reshape(3, 2))]

    with jax.enable_x64(True):
        assert [x.tolist() for x in program.execute(inputs(2))] == [[1, 3, 5], 4, 2**31 - 1]
        assert "too low" in described.faults[program.execute(inputs(0))[-1]]
        assert "outside" in described.faults[program.execute(inputs(3))[-1]]
        assert kernel.exported(np.zeros(2, "f"), 0).call(*inputs(1, 2))[0].tolist() == [1, 3]


def test_what_cannot_be_exported_is_refused_by_name():
    start("ref")
    sparse, view = ti.field(int), ti.BufferView[ti.f32]
    ti.root.pointer(ti.i, 4).place(sparse)
    holder = type("Holder", (), {"array": ti.ndarray(int, 2)})()

    @ti.kernel
    def vague(x: ti.types.ndarray()):
        x[0] = 1

    @ti.kernel
    def viewing(x: view):
        x[0] = 1

    @ti.kernel
    def reaching(owner: ti.template()):
        owner.array[0] = 1

    for attempt, cause in [
        (lambda: module_of(vague), "parameter 'x': annotate it with a dtype and an ndim"),
        (lambda: module_of(vague, y=1), "no parameter 'y'"),
        (lambda: module_of(viewing), "parameter 'x': BufferView.* cannot be exported"),
        (lambda: module_of(reaching, owner=holder), "the ndarray array cannot be exported"),
        (lambda: module_of(scatter, count=1), "'target' needs a value"),
        (lambda: module_of(scatter, target=sparse, count=1), "sparse fields cannot be exported"),
        (lambda: module_of(axpy, a=2.0), "parameter 'a': it is given at each call"),
        (lambda: module_of(axpy).add_kernel(axpy), "already has a kernel named 'axpy'"),
        (lambda: ti.aot.Module().add_field("s", sparse), "'s' must be a whole dense field"),
        (lambda: ti.aot.Module(caps=["wings"]), "'wings' is not a ti.DeviceCapability"),
        (lambda: ti.aot.Module().archive("module.zip"), r"ends with \.tcm"),
    ]:
        with pytest.raises((ti.TaichiCompilationError, ti.TaichiRuntimeError), match=cause):
            attempt()


# The format


def test_the_sample_of_format_1_still_runs(engine, capsys):
    loaded = ti.aot.load(SAMPLE)
    tour, pair = loaded.kernels["tour"], ti.Struct(low=10, point=ti.Vector([1.0, 2.0]))
    moved, total = tour(pair, 1)
    assert (moved.low, moved.point.to_list(), total, capsys.readouterr().out) == (7, [2, 6], 9, "k is 2\n")
    assert [loaded.fields["counts"][i] for i in range(-1, 3)] == [(1 << 40) + 1, 2, 0, 24]
    assert loaded.kernels["draw"]() == 862720334

    x = ti.Vector.ndarray(2, ti.f32, 5)
    x.fill(1)
    loaded.graphs["cube"].run({"x": x, "factor": 2})
    assert (x.to_numpy() == 8).all()

    source, target = ti.Texture(ti.Format.rgba8, (2,)), ti.Texture(ti.Format.r32f, (2,))
    source.from_numpy(np.array([[0] * 4, [255] * 4]))
    loaded.kernels["copy"](source, target)
    assert target.to_numpy().tolist() == [0, 1]
    loaded.kernels["together"](threads := np.full(4, 10, np.int32))
    assert threads.tolist() == [20, 11, 66, 39]
    with pytest.raises(ti.TaichiAssertionError, match="zero is refused"):
        tour(pair, 0)


def test_a_change_to_the_ir_must_be_made_known_to_the_stored_format():
    stored = {cls: set(members.split()) for cls, members in stored_ir.NODES.values()}
    stored[ir.Kernel] |= {"is_checked", "fresh", "spellings", "original", "annotated"}  # The runtime's own.
    abstract, refused_modules = (
        {"Value", "Statement", "Instruction", "Line", "Cooperation", "Collective"},
        {"sparse", "external"},
    )
    for name in {found.name for found in pkgutil.iter_modules(ti.ir.__path__)} - refused_modules:
        module = importlib.import_module(f"taijax.ir.{name}")
        own = [x for x in vars(module).values() if dataclasses.is_dataclass(x) and x.__module__ == module.__name__]
        for cls in own:
            if cls.__name__ not in abstract and (module is ir or issubclass(cls, ir.Value | ir.Statement | ir.Root)):
                assert {member.name for member in dataclasses.fields(cls)} <= stored.get(cls, set()), cls
    ops = """neg abs add sub mul floordiv mod min max lt le gt ge eq ne invert popcnt clz and or xor shl shr raw_div
    raw_mod floor ceil round exp log sin cos tan asin acos tanh sqrt div atan2 pow powi select cast bit_cast scale
    detach variation graft exchange"""
    assert set(ops.split()) <= {*OPS, *ATOMIC_OPS}


def test_metadata_describes_the_module_and_round_trips():
    data = json.loads(zipfile.ZipFile(SAMPLE).read("metadata.json"))
    assert ti.aot.Metadata.from_json(data).to_json() == data
    start("ref")
    grid = ti.Vector.field(2, ti.f32, (8, 4))

    @ti.kernel
    def paint(t: float, image: ti.types.texture(2), out: ti.types.ndarray(ti.math.ivec2, 1)):
        for i, j in grid:
            grid[i, j] += image.fetch([i, j], 0).xy
        out[0] = 1
        for i in out:
            out[i] = grid[0, 0].cast(int)

    described, _ = module_of(paint)._contents()
    (kernel,), (field,) = described.kernels, described.fields
    assert (field.name, field.is_added, field.shape, field.element_shape) == ("grid", False, (8, 4), (2,))
    assert [(x.index, x.kind, x.dtype, x.element_shape, x.ndim, x.access) for x in kernel.arguments] == [
        (0, "scalar", "f32", (), 0, "read"),
        (1, "texture", "u8", (4,), 2, "read"),
        (2, "ndarray", "i32", (2,), 1, "write"),
    ]
    first, second, third = kernel.tasks
    assert first.ranges == (metadata.Range(0, 8), metadata.Range(0, 4))
    assert first.buffers == (metadata.Buffer("field", 0, "read_write"),)
    assert first.textures == (metadata.Buffer("argument", 1, "read"),)
    assert (second.kind, third.ranges) == ("serial", (metadata.Range(0, None),))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.update(taijax_module=2), "has format 2, and this taijax reads up to 1"),
        (lambda data: data.pop("taijax_module"), "not the metadata of a taijax module"),
        (lambda data: data["fields"][0].update(shape=[True]), r"fields\[0\]\.shape\[0\] must be of type int"),
        (lambda data: data["fields"][0].update(dtype="f8"), r"fields\[0\]\.dtype must be one of"),
        (lambda data: data["kernels"][0].pop("tasks"), r"kernels\[0\]\.tasks is missing"),
        (lambda data: data["kernels"][0].update(colour=1), r"kernels\[0\]\.colour is not known"),
        (lambda data: data["fields"][0].update(offset=[1]), "does not match its checksum"),
    ],
)
def test_changed_metadata_is_refused(tmp_path, change, cause):
    start("ref")
    counting_module(1).save(tmp_path)
    change(data := json.loads((tmp_path / "metadata.json").read_text()))
    (tmp_path / "metadata.json").write_text(json.dumps(data))
    with pytest.raises(ti.TaichiRuntimeError, match=f"cannot load .*{cause}"):
        ti.aot.load(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"op":"mul"', b'"op":"shl"', "not a valid kernel"),
        (b'"node":"load"', b'"node":"peek"', "a node 'peek', which is not known"),
        (b'"span":', b'"span":9999', "the position of an earlier Span"),
    ],
)
def test_malformed_ir_is_refused(old, new, cause):
    start("ref")
    x = ti.ndarray(float, 1)
    text = stored_ir.encoded(axpy.call_with(1, x, x).code.kernel)
    with pytest.raises(ti.TaichiRuntimeError, match=cause):
        stored_ir.decoded(text.replace(old, new), "axpy")


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    start("ref")
    module, folder, archive = counting_module(7), tmp_path / "folder", tmp_path / "a.tcm"
    module.save(folder), module.archive(archive)
    for name, whole in contents(folder).items():
        for damage in (folder / name).unlink, lambda: (folder / name).write_bytes(whole[:-9]):  # noqa: B023
            damage()
            with pytest.raises(ti.TaichiRuntimeError, match=name):
                ti.aot.load(folder)
        (folder / name).write_bytes(whole)
    whole = archive.read_bytes()
    for at in range(0, len(whole), 7):
        archive.write_bytes(whole[:at])
        with pytest.raises(ti.TaichiRuntimeError, match="cut short"):
            ti.aot.load(archive)
        archive.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            assert ti.aot.load(archive).fields["../x"].to_numpy().tolist() == [7] * 3
        except ti.TaichiRuntimeError as error:
            assert "a.tcm" in str(error)


def test_a_save_replaces_only_its_own_files_and_is_repeatable(tmp_path):
    start("ref")
    used, fresh = tmp_path / "used", tmp_path / "fresh"
    counting_module(1).save(used)
    (used / f"{'0' * 32}.npy").write_bytes(b"mine")
    for folder in used, fresh:
        counting_module(2).save(folder), counting_module(2).archive(folder / "a.tcm")
    assert contents(used) == contents(fresh) | {f"{'0' * 32}.npy": b"mine"}
    assert sorted(os.listdir(tmp_path)) == ["fresh", "used"]
    (used / "metadata.json").write_text("{}")
    with pytest.raises(ti.TaichiRuntimeError, match="is not overwritten"):
        counting_module(3).save(used)


@pytest.mark.parametrize("writes", range(3))
def test_a_failed_save_leaves_the_old_module(tmp_path, writes):
    start("ref")
    counting_module(1).save(tmp_path), counting_module(1).archive(tmp_path / "a.tcm")
    before, newer, full = contents(tmp_path), counting_module(2), OSError("the disk is full")
    with mock.patch.object(files.os, "fsync", side_effect=[None] * writes + [full, full]):
        for attempt in lambda: newer.save(tmp_path), lambda: newer.archive(tmp_path / "a.tcm"):
            with pytest.raises(OSError, match="full"):
                attempt()
    assert contents(tmp_path) == before
