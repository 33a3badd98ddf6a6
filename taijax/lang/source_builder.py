"""Functions in C or C++ that kernels can call."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from taijax import toolchain
from taijax.errors import TaichiSyntaxError, TaichiTypeError, user_facing
from taijax.frontend import typed
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, PlaceReference, Reference, lower
from taijax.ir import external
from taijax.ir import nodes as ir
from taijax.ir.external import Parameter
from taijax.types.scalar import f16, u1

_LIBRARIES = ".so", ".dylib", ".dll"

CompileFunction = Callable[[str], str]

# Converts to a pointer to anything that holds the same kind of scalar, as `float (*)[3]` does for a matrix of f32.
_FITTING_POINTER = """
#include <stdint.h>
#include <type_traits>
template <class T> struct taijax_pointer_to {
  template <class U, class S = typename std::remove_all_extents<U>::type,
            class = typename std::enable_if<!std::is_arithmetic<S>::value || (
                sizeof(typename std::conditional<std::is_arithmetic<S>::value, S, T>::type) == sizeof(T)
                && std::is_floating_point<S>::value == std::is_floating_point<T>::value)>::type>
  operator U *() const;
};
"""


class SourceBuilder:
    """Its attributes are the functions of some code. They return nothing, and in C++ they are `extern "C"`.

    From source, a function takes a pointer to each argument, and may change those that are local variables:
    `code.add(a, b, total)`. From a shared library it takes scalars and then pointers: `code.add([a, b], [total])`.
    """

    def __init__(self, file: Path, called: str, compile_fn: CompileFunction | None = None) -> None:
        self._called, self._is_library = called, file.suffix in _LIBRARIES
        if not self._is_library and file.suffix not in toolchain.LANGUAGES:
            known = ", ".join([*toolchain.LANGUAGES, *_LIBRARIES])
            raise TaichiSyntaxError(f"{called} is not a kind of file that holds external functions: {known}")
        if not file.is_file():
            raise FileNotFoundError(f"there is no file {file}")
        self._folder, self._suffix = file.absolute().parent, file.suffix
        can_check = not compile_fn and toolchain.LANGUAGES.get(file.suffix) in (toolchain.C, toolchain.CPP)
        self._source = file.read_bytes() if can_check else None
        if compile_fn and not self._is_library:
            self._library: ctypes.CDLL = SourceBuilder.from_file(compile_fn(str(file)))._library
        else:
            self._library = (toolchain.load if self._is_library else toolchain.build)(file, called)
        self._functions: dict[object, external.Function] = {}

    @classmethod
    @user_facing
    def from_file(cls, filename: str | os.PathLike[str], compile_fn: CompileFunction | None = None) -> SourceBuilder:
        """`compile_fn` is given the name of a source file, and returns that of what it has made from it."""
        return cls(Path(filename), os.fspath(filename), compile_fn)

    @classmethod
    @user_facing
    def from_source(cls, source_code: str, compile_fn: CompileFunction | None = None) -> SourceBuilder:
        """Of C++."""
        with toolchain.scratch_folder() as folder:
            file = Path(folder, "source.cpp")
            file.write_text(source_code, encoding="utf-8")
            return cls(file, "the source", compile_fn)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_") or not re.fullmatch(r"\w+", name, re.ASCII):
            raise AttributeError(name)
        try:
            address = ctypes.cast(self._library[name], ctypes.c_void_p).value
        except AttributeError:
            raise AttributeError(f'{self._called} has no function {name}; in C++ it must be extern "C"') from None
        assert address
        return (_LibraryFunction if self._is_library else _SourceFunction)(self, name, address)

    def _function(self, name: str, address: int, parameters: tuple[Parameter, ...]) -> external.Function:
        if (name, parameters) not in self._functions:
            self._check(name, parameters)
            self._functions[name, parameters] = external.Function(name, parameters, address)
        return self._functions[name, parameters]

    def _check(self, name: str, parameters: Sequence[Parameter]) -> None:
        """A call with the wrong arguments would end the process, so the compiler is shown one first."""
        if self._source is None:
            return
        types = [toolchain.c_type(x.type.dtype) for x in parameters]
        if self._suffix == ".c":
            types = ["void" if x.type.shape or not x.type.dtype.is_float else y for x, y in zip(parameters, types)]
            preamble, arguments, flags = "", [f"({x} *)0" for x in types], ["-Werror=incompatible-pointer-types"]
        else:
            preamble, arguments, flags = _FITTING_POINTER, [f"taijax_pointer_to<{x}>()" for x in types], []
        trial = f"\n{preamble}\nvoid taijax_trial(void) {{ {name}({', '.join(arguments)}); }}\n"
        called = f"a call of {name} with pointers to ({', '.join(str(x.type) for x in parameters)})"
        with toolchain.scratch_folder() as folder:
            file = Path(folder, "call" + self._suffix)
            file.write_bytes(self._source + trial.encode())
            toolchain.compile_file(file, ["-fsyntax-only", "-I", str(self._folder), *flags], called)


class _Function:
    def __init__(self, code: SourceBuilder, name: str, address: int) -> None:
        self.code, self.name, self.address = code, name, address

    def takes_reference(self, parameter: object) -> bool:
        return True

    def emit(self, by_value: Sequence[Any], by_pointer: Sequence[Any]) -> None:
        builder, given = current(f"the external function {self.name}"), [*by_value, *by_pointer]
        if any(isinstance(x, Reference) and not _is_local(x) for x in by_pointer):
            raise TaichiSyntaxError(f"{self.name} cannot be given a pointer to an element; copy that to a variable")
        values = [Expr(lower(x)) for x in given]
        parameters = tuple(Parameter(x.type, k >= len(by_value)) for k, x in enumerate(values))
        if wrong := [x.type for x in parameters if x.type.dtype is f16 or (x.type.shape and not x.is_pointer)]:
            raise TaichiTypeError(f"C has no type for {wrong[0]}, so {self.name} cannot be given one")
        operands = tuple(scalar.value for x in values for scalar in x._components())
        call = builder.emit(external.Call, u1, operands, self.code._function(self.name, self.address, parameters))
        first = 0
        for target, (kind, is_pointer) in zip(given, parameters):
            if is_pointer and isinstance(target, Reference):
                scalars = [builder.emit(external.Output, kind.dtype, (call,), first + k) for k in range(kind.size)]
                target.store(Expr(typed.compose(scalars, kind.shape) if kind.shape else scalars[0]))
            first += kind.size


def _is_local(reference: Reference) -> bool:
    return isinstance(reference, PlaceReference) and isinstance(reference.place.root, ir.Var)


class _SourceFunction(_Function):
    def __call__(self, *args: Any) -> None:  # [external.source]
        self.emit((), args)


class _LibraryFunction(_Function):
    takes_lists_of_references = True

    def __call__(self, args: Sequence[Any] = (), outputs: Sequence[Any] = ()) -> None:  # [external.library]
        if not (isinstance(args, list | tuple) and isinstance(outputs, list | tuple)):
            raise TaichiTypeError(f"a library's function is called as {self.name}(args=[...], outputs=[...])")
        if not all(isinstance(x, Reference) for x in outputs):
            raise TaichiSyntaxError(f"the outputs of {self.name} must be local variables")
        self.emit(args, outputs)
