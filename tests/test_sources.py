"""Kernels as people really write them."""

import functools
import subprocess
import sys
import zipfile

import pytest
from support import load, start

import taijax as ti

PROGRAM = """
import taijax as ti
ti.init(backend="ref")
if True:
\t@ti.kernel
\tdef größe(länge: int) -> int:  # déjà vu
\t\treturn länge * 2
print(größe(21))
"""


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", **options)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "contents",
    [PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"), ("# coding: latin-1\n\f" + PROGRAM).encode("latin-1")],
)
def test_encodings_and_line_ends(tmp_path, contents):
    (tmp_path / "script.py").write_bytes(contents)
    assert python(tmp_path / "script.py") == "42\n"


def test_a_module_in_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", PROGRAM.encode("utf-8-sig"))
    assert python(tmp_path / "app.zip") == "42\n"


def test_notebook_cells(tmp_path):
    cells = [
        "import asyncio, taijax as ti\nti.init(backend='ref')",
        "%precision 2\n@ti.kernel\ndef k() -> int:\n    return 1\nawait asyncio.sleep(0)\nprint(k())",
        "@ti.kernel\ndef k() -> int:\n    return 2\nprint(k())",
    ]
    program = f"""
from IPython.core.interactiveshell import InteractiveShell
for cell in {cells!r}:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""
    assert python("-c", program, env={"IPYTHONDIR": str(tmp_path)}) == "1\n2\n"


def test_no_source():
    names = {"ti": ti}
    exec("@ti.kernel\ndef k():\n    pass", names)
    with pytest.raises(ti.TaichiCompilationError, match="source of k cannot be found in <string>"):
        names["k"]()


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args), "logged"

    return wrapper


def test_classes_and_other_decorators():
    start("ref")

    class Base:
        @ti.func
        def value(self):
            return 1

    @ti.data_oriented
    class Derived(Base):
        __secret = 10

        @ti.func
        def value(self):
            return super().value() + self.__secret

        @logged
        @ti.kernel
        def method(self, __extra: int) -> int:
            return self.value() + __extra

        @property
        @ti.kernel
        def attribute(self) -> int:
            return self.value()

        @classmethod
        @ti.kernel
        def of_class(cls) -> int:
            return cls.__secret

        @staticmethod
        @ti.kernel
        def plain(n: int) -> int:
            return n

    found = Derived().method(100), Derived().attribute, Derived.of_class(), Derived().plain(3)
    assert found == ((111, "logged"), 11, 10, 3)


def test_postponed_annotations():
    start("ref")
    source = """
from __future__ import annotations

def make(T, U):
    @ti.func
    def twice(p: Pair) -> Pair:
        return p.plus(p)

    @ti.dataclass
    class Pair:
        a: T

        @ti.real_func
        def plus(self, other: Pair) -> Pair:
            return Pair(self.a + other.a)

    @ti.kernel
    def k(x: T) -> T:
        whole: U = twice(Pair(x)).a
        return whole

    return k
"""
    assert load(source)["make"](ti.f64, ti.i32)(1.75) == 3
