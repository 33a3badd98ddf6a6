"""`ti.aot.Module`, which gathers kernels, fields and graphs, and saves them."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from taijax.aot import metadata
from taijax.aot.capabilities import capability
from taijax.aot.capturing import Captured, captured
from taijax.aot.exports import marks
from taijax.aot.files import Files, write_archive, write_folder
from taijax.aot.signatures import described_arg, dtype_name
from taijax.aot.stored_ir import encoded
from taijax.aot.tasks import access_to, tasks
from taijax.errors import TaichiRuntimeError, TaichiRuntimeTypeError, TaichiValueError, blaming, user_facing
from taijax.graph import ArgKind, Graph
from taijax.graph.dispatch import Dispatch, unbound
from taijax.runtime import program
from taijax.runtime.field import MatrixField, ScalarField
from taijax.runtime.kernel import Launchable
from taijax.runtime.memory import Memory
from taijax.runtime.options import Arch
from taijax.runtime.struct_field import StructField
from taijax.types.annotations import NdarrayType, RWTextureType, Template, spells


class Module:
    """Kernels are translated as they are added. Fields are saved as they are when the module is."""

    @user_facing
    def __init__(self, arch: Arch | None = None, caps: Iterable[str] | None = None) -> None:
        self._program = program.current()
        self._caps = tuple(map(capability, caps or ()))
        if arch not in (None, self._program.config.arch):
            warnings.warn(f"a module is not made for one arch, so {arch} is ignored", stacklevel=3)
        self._memories: dict[Memory, str] = {}
        """Of all its fields, each with the name that a kernel has for it."""
        self._added: dict[Memory, str] = {}
        self._kernels: dict[str, metadata.Kernel] = {}
        self._graphs: dict[str, metadata.Graph] = {}
        self._files = Files()

    @user_facing
    def add_field(self, name: str, field: Any) -> None:
        """Give a field a name in the loaded module. Each member of a struct field is `name.member`."""
        self._require_new("field", name, self._added.values())
        if isinstance(field, StructField):
            for key, member in field._members.items():
                self.add_field(f"{name}.{key}", member)
        elif type(field) not in (ScalarField, MatrixField):
            raise TaichiRuntimeTypeError(f"{name!r} must be a whole dense field that is not quantised, not {field!r}")
        elif self._added.setdefault(field.memory, name) != name:
            raise TaichiValueError(f"the field {name!r} has already been added as {self._added[field.memory]!r}")
        else:
            self._memories.setdefault(field.memory, name)

    @user_facing
    def add_kernel(
        self, kernel_fn: Any, template_args: Mapping[str, Any] | None = None, name: str | None = None
    ) -> None:
        """`template_args` has the value of each template parameter, and may have examples of arrays and textures.

        An array needs one unless its annotation has a dtype and an ndim. StableHLO is stored for their shapes.
        """
        name = unbound(kernel_fn)[0].definition().name if name is None else name
        self._require_new("kernel", name, self._kernels)
        self._kernels[name] = self._stored(name, captured(kernel_fn, template_args or {}))

    @contextmanager
    def add_kernel_template(self, kernel_fn: Any) -> Iterator[KernelTemplate]:
        yield KernelTemplate(kernel_fn, self)

    @user_facing
    def add_exports(self, source: ModuleType) -> None:
        """Add the kernels of a Python module that are marked with `ti.aot.export` or `export_as`."""
        for kernel in dict.fromkeys(x for x in vars(source).values() if isinstance(x, Launchable)):
            for name, template_args in marks.get(kernel, {}).items():
                self.add_kernel(kernel, template_args, name)

    @user_facing
    def add_graph(self, name: str, graph: Graph, template_args: Mapping[str, Any] | None = None) -> None:
        """`template_args` may have examples of the graph's arrays and textures, by their names."""
        self._require_new("graph", name, self._graphs)
        if not isinstance(graph, Graph):
            raise TaichiRuntimeTypeError(f"add_graph takes what GraphBuilder.compile() gives, not {graph!r}")
        examples = {}
        for key, example in (template_args or {}).items():
            with blaming(f"template_args[{key!r}]"):
                if key not in graph.args:
                    raise TaichiValueError("the graph has no such argument")
                examples[key] = graph.args[key].accepted(example)
        dispatches = tuple(self._stored_dispatch(dispatch, examples) for dispatch in graph.dispatches)
        self._graphs[name] = metadata.Graph(name, dispatches, tuple(graph.order))

    @user_facing
    def save(self, filepath: str | os.PathLike[str]) -> None:
        """To a folder, where it replaces any earlier module and leaves other files alone."""
        write_folder(Path(filepath), *self._contents())

    @user_facing
    def archive(self, filepath: str | os.PathLike[str]) -> None:
        """To one zip file, whose name ends with `.tcm`."""
        if not (path := Path(filepath)).name.endswith(".tcm"):
            raise TaichiValueError(f"the name of an archive ends with .tcm, and {path} does not")
        if not path.parent.is_dir():
            raise TaichiValueError(f"there is no folder {path.parent} to hold {path.name}")
        write_archive(path, *self._contents())

    def _require_running(self) -> None:
        if not self._program.is_running:
            raise TaichiRuntimeError("this module was created before the last ti.init() or ti.reset()")
        if self._program.session.is_tracing:
            raise TaichiRuntimeError("a module cannot be built or saved inside a ti.functional function")

    def _require_new(self, noun: str, name: object, taken: Iterable[str]) -> None:
        self._require_running()
        if not isinstance(name, str):
            raise TaichiRuntimeTypeError(f"the name of a {noun} is a string, not {name!r}")
        if name in taken:
            raise TaichiValueError(f"the module already has a {noun} named {name!r}")

    def _stored_dispatch(self, dispatch: Dispatch, given: Mapping[str, Any]) -> metadata.Dispatch:
        kernel, owner = unbound(dispatch.kernel_fn)
        examples: dict[str, Any] = {}
        for name, arg in zip(kernel.names[len(owner) :], dispatch.args):
            if arg.tag is ArgKind.NDARRAY:
                examples[name] = given.get(arg.name, NdarrayType(arg.dtype, arg.ndim))
            elif arg.is_texture:
                examples[name] = given.get(arg.name, arg.fmt and RWTextureType(arg.ndim, fmt=arg.fmt))
        stored = self._stored(kernel.definition().name, captured(dispatch.kernel_fn, examples))
        return metadata.Dispatch(stored, tuple(map(described_arg, dispatch.args)))

    def _stored(self, name: str, instance: Captured) -> metadata.Kernel:
        kernel, buffers, textures = instance.kernel, {}, set()
        code, stablehlo = encoded(kernel), self._stablehlo(instance)
        for buffer, source in zip(kernel.buffers, instance.sources):
            access = access_to(buffer, kernel.body)
            if isinstance(source, Memory):
                self._memories.setdefault(source, kernel.name_of(buffer))
                buffers[buffer] = metadata.Buffer("field", list(self._memories).index(source), access)
            else:
                buffers[buffer] = metadata.Buffer("argument", source, access)
                if instance.arguments[source].fmt:
                    textures.add(buffer)
        return metadata.Kernel(
            name,
            instance.arguments,
            instance.result,
            tuple(buffers.values()),
            instance.is_random,
            tuple(tasks(kernel.body, buffers, textures)),
            self._files.add(code, ".json"),
            stablehlo,
        )

    def _stablehlo(self, instance: Captured) -> metadata.StableHlo | None:
        if None in instance.shapes:
            return None
        portable = program.import_with_jax("taijax.aot.portable").portable
        exported, *signature = portable(instance.kernel, instance.shapes, self._program.config.debug)
        return metadata.StableHlo(self._files.add(exported.mlir_module_serialized, ".mlirbc"), *signature)

    def _contents(self) -> tuple[metadata.Metadata, Files]:
        self._require_running()
        self._program.backend.sync()
        files, fields = Files(self._files), []
        for memory, spelling in self._memories.items():
            with io.BytesIO() as stream:
                np.save(stream, np.ascontiguousarray(memory.contents()).reshape(memory.shape + memory.element.shape))
                file = files.add(stream.getvalue(), ".npy")
            name, element = self._added.get(memory, spelling), memory.element
            described = dtype_name(element), memory.shape, element.shape, memory.offset
            fields.append(metadata.Field(name, memory in self._added, *described, file))
        kernels, graphs = tuple(self._kernels.values()), tuple(self._graphs.values())
        return metadata.Metadata(metadata.FORMAT, tuple(fields), kernels, graphs, self._caps, checksum=""), files


class KernelTemplate:
    def __init__(self, kernel_fn: Any, module: Module) -> None:
        self._kernel_fn, self._module = kernel_fn, module

    @user_facing
    def instantiate(self, **template_args: Any) -> None:
        """Add an instance, named as in `blur[source=x, radius=2]`. A field must have been added by name."""
        kernel, _ = unbound(self._kernel_fn)
        names = [x for x in kernel.names if x in template_args and spells(kernel.annotations[x], Template)]
        key = ", ".join(f"{name}={self._spelling(name, template_args[name])}" for name in names)
        self._module.add_kernel(self._kernel_fn, template_args, f"{kernel.definition().name}[{key}]")

    def _spelling(self, name: str, value: Any) -> str:
        if isinstance(value, int | float):
            return str(value)
        if isinstance(value, ScalarField | MatrixField) and value.memory in self._module._added:
            return self._module._added[value.memory]
        raise TaichiRuntimeTypeError(
            f"{name!r} must be a number or a field that has been added, not {value!r}; add_kernel takes any value"
        )
