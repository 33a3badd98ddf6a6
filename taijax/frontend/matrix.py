"""`ti.Vector` and `ti.Matrix`: NumPy-backed values in Python scope, constructors of `Expr`s in a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiSyntaxError, TaichiTypeError, TaichiValueError, user_facing
from taijax.frontend import typed
from taijax.frontend.builder import at_run_time
from taijax.frontend.expr import NUMBERS, Expr, flatten, lower, subscripts
from taijax.frontend.operand import HOST_OPS, Operand, leader
from taijax.types.base import construct, make_tensor
from taijax.types.compound import QuantTensor, TensorType, resolve_scalar, stored_tensor, tensor
from taijax.types.scalar import ScalarType, i64, u64


def is_run_time(value: Any) -> bool:
    kind = leader([value])
    return kind is not None and issubclass(kind, Expr)


def host_array(value: Any, dtype: ScalarType | None = None) -> NDArray[Any]:
    """With a `dtype`, of its kind but as wide as Python's own numbers."""
    array = np.array(value.entries if isinstance(value, Matrix) else value)
    if array.dtype.kind not in "biuf":
        raise TaichiTypeError(f"a vector or a matrix holds numbers, not {value!r}")
    if dtype is None or dtype.is_float:
        return array if dtype is None else array.astype(np.float64)
    wide = u64 if dtype is u64 else i64  # Through Python's integers, since NumPy may have made floats of them.
    return np.array([wide.wrap(int(x)) for x in flatten(value)[1]], wide.numpy).reshape(array.shape)


class Matrix(Operand):
    _precedence = 1
    _rank: ClassVar[int] = 2
    __array_priority__ = 100

    _entries: NDArray[Any]

    def __new__(cls, arr: Any, dt: object = None) -> Any:
        dtype = None if dt is None else resolve_scalar(dt)
        if not isinstance(arr, list | tuple | range | np.ndarray | Operand):
            raise TaichiTypeError(f"a {cls.__name__} is made from a list, not from {type(arr).__name__}")
        if at_run_time() or is_run_time(arr):
            return Expr(lower(list(arr), dtype))
        entries = host_array(arr, dtype)
        if entries.ndim not in (1, 2):
            raise TaichiTypeError(f"a vector or a matrix cannot have shape {entries.shape}")
        return Matrix._of(entries, dtype)

    @staticmethod
    def _of(entries: NDArray[Any], dtype: ScalarType | None = None) -> Matrix:
        if dtype:
            with np.errstate(over="ignore"):
                entries = entries.astype(dtype.numpy)
        matrix = object.__new__(Vector if entries.ndim == 1 else Matrix)
        vars(matrix).update(_entries=entries)
        return matrix

    @property
    def entries(self) -> NDArray[Any]:
        return self._entries

    @classmethod
    def _apply(cls, op: str, *operands: Any) -> Any:
        arrays = [x if isinstance(x, NUMBERS) else host_array(x) for x in operands]
        shapes = [np.shape(array) for array in arrays]
        fits = shapes[0][-1:] == shapes[1][:1] if op == "matmul" else len(set(shapes) - {()}) <= 1
        if not fits:
            raise TaichiTypeError(f"shapes {' and '.join(map(str, shapes))} do not match; only scalars broadcast")
        with np.errstate(all="ignore"):
            result = HOST_OPS[op](*arrays)
        return Matrix._of(result) if result.ndim else result

    @classmethod
    def _compose(cls, rows: list[Any]) -> Matrix:
        return Matrix._of(np.array(rows))

    def get_shape(self) -> tuple[int, ...]:
        return self.entries.shape

    def _key(self, key: Any) -> tuple[Any, ...]:
        keys = tuple(subscripts(key))
        if len(keys) != self.ndim:
            raise IndexError(f"a value of shape {self.get_shape()} takes {self.ndim} indices, not {len(keys)}")
        return keys

    def __getitem__(self, key: Any) -> Any:
        if is_run_time(key):
            return Expr(lower(self))[key]
        found = self.entries[self._key(key)]
        if found.ndim:
            return Matrix._of(found.copy())
        return found if found.dtype.kind == "f" and found.itemsize < 8 else found.item()  # NumPy's f32 equals 0.1.

    def sum(self) -> Any:
        entries = self.entries
        return entries.sum(dtype=entries.dtype).item() if entries.dtype.kind in "iu" else super().sum()

    def to_list(self) -> list[Any]:
        return list(self.entries.tolist())

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[self._key(key)] = value

    def __setattr__(self, name: str, value: Any) -> None:
        key = self._swizzle(name)
        if isinstance(key, list) and flatten(value)[0] not in ((), (len(key),)):
            raise TaichiValueError(f".{name} takes {len(key)} values, not {value!r}")
        self[key] = value

    def fill(self, value: Any) -> None:
        self[(slice(None),) * self.ndim] = value

    def cast(self, dtype: object) -> Any:
        return cast(self, dtype)

    def to_numpy(self, keep_dims: bool = False) -> NDArray[Any]:
        return np.array(self).reshape((self.n, self.m) if keep_dims else self.get_shape())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.entries.astype(dtype or self.entries.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix._of, (self.entries.copy(),)

    def __repr__(self) -> str:
        return str(self.entries)

    # Constructors

    @staticmethod
    def zero(dt: object, n: int, m: int | None = None) -> Any:
        return tensor((n,) if m is None else (n, m), dt)(0)

    @staticmethod
    def one(dt: object, n: int, m: int | None = None) -> Any:
        return tensor((n,) if m is None else (n, m), dt)(1)

    @staticmethod
    def unit(n: int, i: Any, dt: object = int) -> Any:
        return tensor((n,), dt)([i == k for k in range(n)])

    @staticmethod
    def identity(dt: object, n: int) -> Any:
        return tensor((n, n), dt)(np.eye(n, dtype=int))

    @staticmethod
    def diag(dim: int, val: Any) -> Any:
        tensor((dim, dim), float)  # Refuses a bad size.
        zero = cast(0, val.dtype) if isinstance(val, Expr) else 0
        return Matrix([[val if i == j else zero for j in range(dim)] for i in range(dim)])

    @staticmethod
    def rows(rows: Sequence[Any]) -> Any:
        return Matrix([list(row) for row in rows])

    @staticmethod
    def cols(cols: Sequence[Any]) -> Any:
        return Matrix.rows(cols).transpose()

    @classmethod
    def _split(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[TensorType | QuantTensor, tuple[Any, ...]]:
        """The element type that `field` and `ndarray` take first, and the remaining positional arguments."""
        names = ("n", "m")[: cls._rank] + ("dtype",)
        if missing := [name for name in names[len(args) :] if name not in kwargs]:
            raise TaichiTypeError(f"the element type is incomplete: {', '.join(missing)} is missing")
        *shape, dtype = *args[: len(names)], *(kwargs.pop(name) for name in names[len(args) :])
        return stored_tensor(tuple(shape)[: kwargs.pop("ndim", 2)], dtype), args[len(names) :]

    @classmethod
    @user_facing
    def field(cls, *args: Any, **kwargs: Any) -> Any:
        """`Vector.field(n, dtype, shape, ...)` or `Matrix.field(n, m, dtype, shape, ...)`."""
        element, rest = cls._split(args, kwargs)
        return element.field(*rest, **kwargs)

    @classmethod
    @user_facing
    def ndarray(cls, *args: Any, **kwargs: Any) -> Any:
        """`Vector.ndarray(n, dtype, shape)` or `Matrix.ndarray(n, m, dtype, shape)`."""
        element, rest = cls._split(args, kwargs)
        return element.ndarray(*rest, **kwargs)

    @classmethod
    @user_facing
    def tensor(cls, *args: Any, **kwargs: Any) -> Any:
        """`Vector.tensor(n, dtype, shape, backend=...)` or `Matrix.tensor(n, m, dtype, shape, backend=...)`."""
        element, rest = cls._split(args, kwargs)
        return make_tensor(element, *rest, **kwargs)


class Vector(Matrix):
    _rank = 1


def cast(value: Any, dtype: object) -> Any:
    """Convert each component to `dtype`. Floats are truncated and integers wrap."""
    target = resolve_scalar(dtype)
    if at_run_time() or is_run_time(value):
        return Expr(typed.cast(lower(value), target))
    converted = host_array(value, target)
    return Matrix._of(converted) if converted.ndim else converted.item()


@construct.register(ScalarType)
def _scalar(kind: ScalarType, /, *args: Any, **named: Any) -> Any:
    """`ti.f64(0.1)` gives a literal its type; on any other scalar it is a cast."""
    if len(args) != 1 or named or (at_run_time() and isinstance(args[0], Operand) and args[0].ndim):
        raise TaichiSyntaxError(f"{kind}() takes one scalar; ti.cast() converts a vector or a matrix")
    (value,) = args
    if not (at_run_time() and isinstance(value, NUMBERS)):
        return cast(value, kind)
    if kind.is_float != isinstance(value, float | np.floating):
        raise TaichiTypeError(f"the literal {value} cannot have type {kind}; use ti.cast({value}, ti.{kind})")
    return Expr(lower(value, kind))


@construct.register(TensorType)
def _tensor(kind: TensorType, /, *args: Any) -> Any:
    """`vec4(v, 1)`: the arguments' scalars in order, or one scalar repeated."""
    scalars = [scalar for arg in args for scalar in flatten(arg)[1]]
    if len(scalars) not in (1, kind.size):
        raise TaichiSyntaxError(f"{kind} has {kind.size} components, but {len(scalars)} were given")
    scalars *= kind.size // len(scalars)
    if at_run_time() or is_run_time(scalars):
        return Expr(typed.compose([lower(scalar, kind.dtype) for scalar in scalars], kind.shape))
    return Matrix._of(host_array(scalars, kind.dtype).reshape(kind.shape), kind.dtype)
