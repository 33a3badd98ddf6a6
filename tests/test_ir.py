import ast
from pathlib import Path

import pytest

import taijax as ti
from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir.verify import MalformedIR, verify

SPAN = Span("file.py", 1, "k", "text", 0, 4)
ONE, HALF = ir.Const(ti.i32, 1), ir.Const(ti.f32, 0.5)


def test_printer(capsys):
    ti.init(backend="ref", print_ir=True)
    x = ti.field(float, 4, name="x")

    @ti.kernel
    def scale(a: float):
        for i in x:
            if i > 1:
                x[i] += a

    scale(2)
    assert capsys.readouterr().out.splitlines() == [
        "kernel scale(a%0: f32, x%1: f32 from (0,)):",
        "  parallel for i%2 in [i32(0), i32(4)):",
        "    %3: u1 = gt i%2, i32(1)",
        "    if %3:",
        "      %4: f32 = atomic add x%1[i%2], a%0",
    ]


@pytest.mark.parametrize(
    "statement",
    [
        ir.Apply(ti.f32, "add", (ONE, HALF), span=SPAN),
        ir.Apply(ti.f32, "xor", (HALF, HALF), span=SPAN),
        ir.Declare(ir.Var("v", ti.i32), HALF, span=SPAN),
        ir.If(ONE, [], [], span=SPAN),
        ir.Continue(span=SPAN),
        ir.For((ir.Index(ti.i32, "i"),), ((ONE, ONE),), [ir.Break(span=SPAN)], True, span=SPAN),
    ],
)
def test_verifier_rejects(statement):
    with pytest.raises(MalformedIR):
        verify(ir.Kernel("k", (), (), [statement], ()))


def test_imports_point_one_way():
    core = ["errors", "limits", "types", "toolchain", "ir"]
    middle = ["frontend", "refinterp", "jax_backend"]
    allowed = {layer: core[: k + 1] for k, layer in enumerate(core)}
    allowed |= {layer: [*core, layer] for layer in middle} | {"runtime": [*core, *middle, "runtime"]}
    package = Path(ti.__file__).parent
    for layer, visible in allowed.items():
        for file in package.glob(f"{layer}/**/*.py"):
            modules = [
                node.module for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)
            ]
            used = {module.split(".")[1] for module in modules if module.startswith("taijax.")}
            assert used <= set(visible), file
