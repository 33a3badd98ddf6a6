"""How the workers of a team wait for one another inside a compiled program.

Each counts its arrivals in a flag and spins on the others' flags, which is far quicker than sleeping. Every few
microseconds it offers its core to any other thread, through a foreign call.
"""

from __future__ import annotations

import ctypes
import functools
import platform
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax

from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.sharing.nodes import FLAG_SPACING

T = TypeVar("T")

_SPINS = 20_000
_KEEPS_STORES_IN_ORDER = platform.machine() in ("x86_64", "AMD64")
_NAME = "taijax_yield"
_FFI_VERSION = 0, 1
_WORDS = ctypes.POINTER(ctypes.c_size_t)


def _give_version(frame: int) -> None:
    """XLA's first call. As its c_api.h has it: frame.extension_start.metadata.api_version.{major, minor}_version."""
    extension = ctypes.cast(frame, _WORDS)[1]
    metadata = ctypes.cast(extension, _WORDS)[3]
    (ctypes.c_int * 2).from_address(metadata + 3 * ctypes.sizeof(ctypes.c_size_t))[:] = [*_FFI_VERSION]


@functools.cache
def register() -> Any:
    class Handler:
        __call__ = staticmethod(_give_version)

    kind: Any = Handler
    callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(kind())
    jax.ffi.register_ffi_target(_NAME, jax.ffi.pycapsule(callback), platform="cpu")
    kind.__call__ = ctypes.CDLL(None).sched_yield  # No Python, which would swallow a Ctrl-C here.
    return callback


def _yielded(state: T) -> T:
    """XLA takes it that the call changes the arrays, so it moves none of their reads or writes past it."""
    arrays, tree = jax.tree.flatten(state)
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    call = jax.ffi.ffi_call(_NAME, shapes, input_output_aliases={k: k for k in range(len(arrays))})
    same: T = jax.tree.unflatten(tree, call(*arrays))
    return same


def meet(flags: Array, worker: Array, workers: Array, planes: T) -> tuple[Array, T]:
    def flag(flags: Array, peer: Array) -> Array:
        return lax.dynamic_index_in_dim(flags, peer * FLAG_SPACING, keepdims=False, allow_negative_indices=False)

    def only_if(holds: Array, action: Any, state: Any) -> Any:
        return lax.while_loop(lambda s: s[0], lambda s: (np.False_, action(s[1])), (holds, state))[1]

    def fenced(state: Any) -> Any:  # The call takes and drops Python's lock, which orders memory.
        return state if _KEEPS_STORES_IN_ORDER else only_if(workers > 1, _yielded, state)

    def attempt(state: Any) -> Any:
        flags, planes = state[1]
        flags = lax.dynamic_update_index_in_dim(flags, count, worker * FLAG_SPACING, 0, allow_negative_indices=False)
        # The address depends on what is read, so LLVM cannot take the read out of the loop. The counts may wrap.
        arrived, _ = lax.while_loop(
            lambda s: (s[0] < workers) & (s[1] < _SPINS),
            lambda s: (s[0] + (flag(flags, s[0]) - count >= 0).astype(np.int32), s[1] + 1),
            (np.int32(0), np.int32(0)),
        )
        return arrived < workers, only_if(arrived < workers, _yielded, (flags, planes))

    count = flag(flags, worker) + 1
    met: tuple[Array, T] = fenced(lax.while_loop(lambda s: s[0], attempt, (workers > 1, fenced((flags, planes))))[1])
    return met
