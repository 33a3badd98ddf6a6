"""Texture arguments as a kernel sees them: arithmetic around an array of texels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend import typed
from taijax.frontend.arrays import ArrayParameter
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, declare, lower
from taijax.frontend.intrinsics import floor, min, select
from taijax.frontend.iteration import Box
from taijax.frontend.operand import fold
from taijax.frontend.texels import completed, decode, encode, single
from taijax.ir import nodes as ir
from taijax.types.annotations import AnyTextureType, RWTextureType
from taijax.types.formats import Format, texel_of
from taijax.types.scalar import i32


class TextureParameter(Box):
    _can_be_inner = True
    _annotation: str
    _methods: str

    def __init__(self, texels: ArrayParameter, fmt: Format) -> None:
        self._texels, self._texel = texels, texel_of(fmt)
        self.fmt, self.num_dims = fmt, len(texels.buffer.offset)

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self._texels.shape

    def _box(self) -> list[tuple[Any, Any]]:
        return self._texels._box()

    def _buffers(self) -> dict[str, ir.Buffer]:
        return {"": self._texels.buffer}

    def _coordinates(self, given: Any) -> list[Expr]:
        point = Expr(lower(given))
        if point.ndim > 1 or point.type.size != self.num_dims:
            raise TaichiTypeError(
                f"this texture takes {self.num_dims} coordinates, not {point.type} [texture.operands]"
            )
        return point._components()

    def _if_inside(self, index: Any, access: Callable[[Expr], None]) -> None:
        """[texture.outside]"""
        at = [Expr(typed.index(x.value)) for x in self._coordinates(index)]
        is_inside = fold("and", [(x >= 0) & (x < extent) for x, extent in zip(at, self.shape)])
        builder = current()
        with builder.setting(block=[]):
            access(self._texels[at])
            inside = builder.block
        builder.emit(ir.If, lower(is_inside), inside, [])

    def _read(self, index: Any) -> Expr:
        kept = declare("texel", typed.convert(lower(0), self._texel.type))
        self._if_inside(index, kept.store)
        return completed(decode(kept, self._texel))

    def __getitem__(self, key: Any) -> Any:
        raise TaichiSyntaxError(f"a texture cannot be indexed; use {self._methods}")

    def __iter__(self) -> Any:
        raise TaichiSyntaxError("a loop over a texture cannot be unrolled at compile time")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a {self._annotation} has .shape, {self._methods}, but no .{name}")

    def __repr__(self) -> str:
        return f"<{self._annotation} {self._texels.buffer.name}>"


class RWTextureParameter(TextureParameter):
    _annotation, _methods = "ti.types.rw_texture", ".load() and .store()"

    def load(self, index: Any) -> Expr:
        return self._read(index)

    def store(self, index: Any, value: Any) -> None:
        rgba = single(value)
        if rgba.get_shape() != (4,):
            raise TaichiTypeError(
                f"store() takes a vector of 4 channels whatever the format, not {rgba.type} [texture.operands]"
            )
        kept = encode(rgba, self._texel)
        self._if_inside(index, lambda texel: texel.store(kept))


class SampledTextureParameter(TextureParameter):
    _annotation, _methods = "ti.types.texture", ".fetch() and .sample_lod()"

    def fetch(self, index: Any, lod: Any) -> Expr:
        _require_level(lod)
        return self._read(index)

    def sample_lod(self, uv: Any, lod: Any) -> Expr:
        """Linear and repeating, as is the one sampler that Taichi makes on Vulkan [texture.sample]."""
        _require_level(lod)
        axes = [_neighbours(single(u), extent) for u, extent in zip(self._coordinates(uv), self.shape)]

        def blend(*index: Expr) -> Any:
            if len(index) == len(axes):
                return decode(self._texels[index], self._texel)
            axis = axes[len(index)]
            before, after = blend(*index, axis.before), blend(*index, axis.after)
            return before + (after - before) * axis.weight

        return completed(blend())


def texture_parameter(annotation: AnyTextureType) -> type[TextureParameter]:
    return RWTextureParameter if isinstance(annotation, RWTextureType) else SampledTextureParameter


def require_texture(value: object, annotation: AnyTextureType) -> None:
    """Of a func's argument."""
    wanted = texture_parameter(annotation)
    if not isinstance(value, wanted):
        raise TaichiTypeError(f"a kernel's {wanted._annotation} argument is needed here, not {value!r}")
    annotation.require_match(value.fmt, value.num_dims)


def _require_level(lod: Any) -> None:
    """There is only one, so its value does not matter [texture.level]."""
    if (kind := lower(lod).type).shape:
        raise TaichiTypeError(f"a level of detail is a scalar, not {kind} [texture.operands]")


class _Neighbours(NamedTuple):
    """Along one axis, the texels whose centres lie on either side of a point."""

    before: Expr
    after: Expr
    weight: Expr
    """That of `after`."""


def _neighbours(u: Expr, extent: Expr) -> _Neighbours:
    # Wrapping before the cast takes no integer division, and leaves no coordinate too large to cast.
    wrapped = u - floor(u)
    position = select(wrapped >= 0, wrapped, 0) * extent - single(0.5)  # It is NaN unless `u` is finite.
    whole = floor(position)
    last = extent - 1
    before = min(whole.cast(i32), last)
    return _Neighbours(select(before < 0, last, before), select(before < last, before + 1, 0), position - whole)
