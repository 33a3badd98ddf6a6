"""The kinds of kernel parameter. Each knows what it takes from a call, and what the kernel sees of that."""

from __future__ import annotations

import copy
import dataclasses
import functools
import typing
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from taijax.errors import TaichiError, TaichiRuntimeTypeError, TaichiValueError
from taijax.frontend.arrays import ArrayParameter, BufferView
from taijax.frontend.expr import argument
from taijax.frontend.source import annotations_of
from taijax.frontend.struct import ArgPack, Struct
from taijax.frontend.textures import texture_parameter
from taijax.frontend.variables import copy_to_variables
from taijax.ir import nodes as ir
from taijax.limits import MOST_SCALARS
from taijax.runtime.creation import Tensor
from taijax.runtime.inputs import Inputs, is_array
from taijax.runtime.ndarray import Ndarray
from taijax.runtime.texture import Texture
from taijax.runtime.triplets import Triplets
from taijax.runtime.values import as_scalar, scalars_of
from taijax.types.annotations import (
    AnyTextureType,
    ArgPackType,
    BufferViewType,
    NdarrayType,
    SparseMatrixBuilderType,
    Template,
    spells,
    without_none,
)
from taijax.types.compound import (
    StructType,
    TensorPattern,
    TensorType,
    Type,
    naming_member,
    resolve,
    resolve_scalar,
    shaped,
)
from taijax.types.scalar import ScalarType, from_numpy, i32


class Parameter(ABC):
    @abstractmethod
    def gather(self, value: Any, inputs: Inputs) -> None:
        """At each call."""

    @abstractmethod
    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        """During translation. It makes IR arguments in the order in which `gather` adds their scalars."""


def parameter_for(annotation: Any) -> Parameter:
    plain = without_none(annotation)
    is_builder = spells(plain, SparseMatrixBuilderType)
    if (spells(plain, Template) and not is_builder) or typing.get_origin(plain) is typing.Final:
        return _ByEither() if spells(plain, Tensor) else _ByTemplate()
    if plain is not annotation:
        return _Optional(parameter_for(plain))
    if is_builder:
        return _ByMembers(Triplets, Triplets.MEMBERS, "SparseMatrixBuilder")
    if spells(plain, NdarrayType):
        return _ByArray(plain if isinstance(plain, NdarrayType) else NdarrayType())
    if plain is BufferView or isinstance(plain, BufferViewType):
        return _ByView(plain if isinstance(plain, BufferViewType) else BufferViewType())
    if isinstance(plain, AnyTextureType):
        return _ByTexture(plain)
    if isinstance(annotation, ArgPackType):
        return _ByMembers(ArgPack, annotation.members)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return _ByMembers(annotation, _members_of_dataclass(annotation))
    kind = resolve(annotation)
    return _BySignedScalar(kind) if isinstance(kind, ScalarType) and kind.is_signed else _ByValue(kind)


@functools.lru_cache(maxsize=256)  # Annotations that are strings may name what exists only while a kernel is defined.
def _members_of_dataclass(cls: type) -> dict[str, Any]:
    annotations = {name: kind for base in reversed(cls.__mro__) for name, kind in annotations_of(base)().items()}
    return {member.name: annotations[member.name] for member in dataclasses.fields(cls)}


class _ByValue(Parameter):
    def __init__(self, kind: Type | StructType) -> None:
        self.kind = kind

    def gather(self, value: Any, inputs: Inputs) -> None:
        inputs.scalars += scalars_of(value, self.kind)

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        received = _argument(name, self.kind)  # As in Taichi, only a struct can be changed, and that is a copy.
        return copy_to_variables(name, received) if isinstance(received, Struct) else received


class _BySignedScalar(_ByValue):
    """The commonest kind, which has no shape and no sign to check."""

    kind: ScalarType

    def gather(self, value: Any, inputs: Inputs) -> None:
        inputs.scalars.append(as_scalar(value, self.kind))


def _argument(name: str, kind: Type | StructType) -> Any:
    if not isinstance(kind, StructType):
        return argument(name, kind)
    return Struct._of({key: _argument(f"{name}.{key}", member) for key, member in kind.members.items()}, kind)


class _ByArray(Parameter):
    def __init__(self, annotation: NdarrayType) -> None:
        self.annotation, kind = annotation, annotation.dtype
        if isinstance(kind, TensorPattern | TensorType):
            shape, kind = kind.shape, kind.dtype
        else:
            shape = annotation.element_shape or (None,) * (annotation.element_dim or 0)
        self.element = TensorPattern(shape, None if kind is None else resolve_scalar(kind))

    def gather(self, value: Any, inputs: Inputs) -> None:
        position = inputs.position(value)  # An array that is passed twice is one buffer.
        inputs.key.append((position, self.type_of(value, inputs.memories[position].for_launch)))
        if isinstance(value, Ndarray) and value._grad is not None:
            inputs.key.append(inputs.position(value._grad))

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        position = inputs.position(value)
        element, rank = self.type_of(value, inputs.memories[position].for_launch)
        if self.annotation.needs_grad is False:
            inputs.constant.add(position)
        buffer = inputs.buffers.setdefault((position, element), ir.Buffer(name, element, (0,) * rank))
        has_grad = isinstance(value, Ndarray) and value.grad is not None
        grad = self.receive(value.grad, f"{name}.grad", inputs) if has_grad else None
        return ArrayParameter(buffer, self.annotation.boundary == "clamp", grad)

    def type_of(self, value: Any, array: Any) -> tuple[Type, int]:
        """The element type and the rank."""
        wanted = self.element
        if isinstance(value, Ndarray):
            element, rank = value.element_type, len(value.memory.shape)
            fits = wanted.dtype in (None, element.dtype) and (not wanted.shape or wanted.admits_shape(element.shape))
        else:
            rank = array.ndim - len(wanted.shape)
            if rank < 0 or array.size > MOST_SCALARS:
                raise TaichiValueError(f"an array of shape {array.shape} has too few dimensions, or too many elements")
            element = shaped(array.shape[rank:], from_numpy(array.dtype))
            # As in Taichi, the vectors and matrices of another library's array keep their own scalar type.
            fits = wanted.admits_shape(element.shape) if wanted.shape else wanted.dtype in (None, element)
        if not fits:
            raise TaichiValueError(
                f"an array of {wanted if wanted.shape else wanted.dtype} is needed here, not of {element}"
            )
        if self.annotation.ndim not in (None, rank):
            raise TaichiValueError(f"an array of {self.annotation.ndim} dimensions is needed here, not {rank}")
        return element, rank


class _Optional(Parameter):
    def __init__(self, present: Parameter) -> None:
        self.present = present

    def gather(self, value: Any, inputs: Inputs) -> None:
        inputs.key.append(value is None)
        if value is not None:
            self.present.gather(value, inputs)

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        return None if value is None else self.present.receive(value, name, inputs)


class _ByView(Parameter):
    def __init__(self, annotation: BufferViewType) -> None:
        self.array = _ByArray(NdarrayType(annotation.dtype, 1, boundary=annotation.boundary))

    def gather(self, value: Any, inputs: Inputs) -> None:
        if not isinstance(value, BufferView):
            raise TaichiRuntimeTypeError(
                f"a BufferView, such as array[2:8], is needed here, not {type(value).__name__}"
            )
        self.array.gather(value.arr, inputs)
        inputs.scalars += value.offset, value.size

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        offset, size = argument(f"{name}.offset", i32), argument(f"{name}.size", i32)
        return BufferView._of(self.array.receive(value.arr, name, inputs), offset, size)


class _ByTexture(Parameter):
    def __init__(self, annotation: AnyTextureType) -> None:
        self.annotation, self.array = annotation, _ByArray(NdarrayType())

    def gather(self, value: Any, inputs: Inputs) -> None:
        if not isinstance(value, Texture):
            raise TaichiRuntimeTypeError(f"a ti.Texture is needed here, not {type(value).__name__}")
        self.annotation.require_match(value.fmt, value.num_dims)
        inputs.key.append(value.fmt)
        self.array.gather(value.texels, inputs)

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        return texture_parameter(self.annotation)(self.array.receive(value.texels, name, inputs), value.fmt)


class _ByMembers(Parameter):
    """An argpack, a Python dataclass or a builder. The kernel sees a copy in which each member has been received."""

    def __init__(self, cls: type, members: Mapping[str, Any], noun: str | None = None) -> None:
        self.cls, self.noun, self.members = cls, noun or cls.__name__, {}
        for name, annotation in members.items():
            with naming_member(name):
                self.members[name] = parameter_for(annotation)

    def gather(self, value: Any, inputs: Inputs) -> None:
        if not isinstance(value, self.cls):
            raise TaichiRuntimeTypeError(f"a {self.noun} is needed here, not {type(value).__name__}")
        inputs.key.append(type(value))
        for name, parameter in self.members.items():
            try:
                parameter.gather(getattr(value, name), inputs)
            except TaichiError as error:
                raise error.about(f"member {name!r}") from None

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        members = {key: x.receive(getattr(value, key), f"{name}.{key}", inputs) for key, x in self.members.items()}
        if isinstance(value, ArgPack):
            return Struct._of(members, None)
        received = copy.copy(value)
        for key, member in members.items():
            object.__setattr__(received, key, member)  # It may be frozen.
        return received


class _ByTemplate(Parameter):
    def gather(self, value: Any, inputs: Inputs) -> None:
        inputs.key.append(inputs.identify(value))
        inputs.templates += (value,)

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        return value


class _ByEither(Parameter):
    """Quadrants' `Tensor`: an array is passed as one, and a field or `None` as a template."""

    def __init__(self) -> None:
        self.by_array, self.by_template = _ByArray(NdarrayType()), _ByTemplate()

    def chosen(self, value: Any) -> Parameter:
        return self.by_array if is_array(value) else self.by_template

    def gather(self, value: Any, inputs: Inputs) -> None:
        self.chosen(value).gather(value, inputs)

    def receive(self, value: Any, name: str, inputs: Inputs) -> Any:
        return self.chosen(value).receive(value, name, inputs)
