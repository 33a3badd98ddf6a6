"""The system's compilers. They are started with a list of words, never through a shell."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from taijax.errors import TaichiCompilationError
from taijax.types.scalar import ScalarType


class Language(NamedTuple):
    name: str
    compilers: tuple[str, ...]
    variable: str = ""
    """In the environment, to name another compiler."""
    flags: tuple[str, ...] = ("-fPIC", "-ffp-contract=off")

    def command(self) -> list[str]:
        """Empty if there is no compiler."""
        if named := os.environ.get(self.variable):
            return shlex.split(named)
        return [path for name in self.compilers if (path := shutil.which(name))][:1]


C = Language("C", ("cc", "gcc", "clang"), "CC")
CPP = Language("C++", ("c++", "g++", "clang++"), "CXX")
_LLVM = Language("LLVM IR", ("clang++", "clang"))
_CUDA = Language("CUDA", ("nvcc",), flags=("-Xcompiler", "-fPIC"))

LANGUAGES = {".c": C, ".cc": CPP, ".cpp": CPP, ".cxx": CPP, ".ll": _LLVM, ".bc": _LLVM, ".cu": _CUDA}
"""By a file's suffix."""


def c_type(dtype: ScalarType) -> str:
    if dtype.is_float:
        return {32: "float", 64: "double"}[dtype.bits]
    return f"{'u' * (not dtype.is_signed)}int{max(8, dtype.bits)}_t"


def compile_file(file: Path, words: Sequence[str], called: str) -> None:
    """`called` is what errors say for the file."""
    language = LANGUAGES[file.suffix]
    if not (command := language.command()):
        wanted = " or ".join(language.compilers)
        raise TaichiCompilationError(f"{called} is {language.name}, for which no compiler is installed: {wanted}")
    try:
        arguments = [*command, *language.flags, os.path.abspath(file), *words]
        done = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise TaichiCompilationError(f"the compiler {command[0]} cannot be started: {error.strerror}") from None
    if done.returncode:
        raise TaichiCompilationError(f"{called} does not compile:\n{done.stderr.strip()}")


_first_versions: dict[Path, int] = {}


def load(file: Path, called: str) -> ctypes.CDLL:
    """The system loads a path only once, so a library that has been rebuilt since is loaded from a copy."""
    file, version = file.absolute(), file.stat().st_mtime_ns
    try:
        if _first_versions.setdefault(file, version) == version:
            return ctypes.CDLL(str(file))
        with scratch_folder() as folder:
            return ctypes.CDLL(shutil.copy(file, folder))
    except OSError as error:
        raise TaichiCompilationError(f"{called} cannot be loaded: {error}") from None


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="taijax-", ignore_cleanup_errors=True)


def build(file: Path, called: str, *words: str) -> ctypes.CDLL:
    """The library stays loaded, but no file of it is left."""
    with scratch_folder() as folder:
        library = Path(folder, "library.so")
        compile_file(file, ["-O2", "-shared", *words, "-o", str(library), "-lm"], called)
        return load(library, called)
