"""Programs that write to their arguments, which are views of NumPy's memory.

XLA would copy such an argument first. So it is given a stand-in, which it believes is its own, and a pass of ours
puts the argument in its place once XLA has made all its copies.
"""

from __future__ import annotations

import contextlib
import functools
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import xla
from jaxlib import _hlo, _jax, xla_client  # type: ignore[attr-defined]
from numpy.typing import NDArray

from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import CACHE_LINE

_MARK = "taijax_mark"
_IN_PLACE = {"parameter", "get-tuple-element", "bitcast", "fusion", "call", "while", "dynamic-update-slice"}
_QUICK_TO_COMPILE = {"xla_backend_optimization_level": 1}  # And as fast to run.
if jax.__version_info__ < (0, 11):
    _QUICK_TO_COMPILE["xla_cpu_use_fusion_emitters"] = False
_compiling = threading.Lock()


def aligned_zeros(count: int, length: int, dtype: np.dtype[Any]) -> list[NDArray[Any]]:
    """They start an odd number of cache lines apart, so that the same element of each falls in another set."""
    size = length * dtype.itemsize
    stride = (-(-size // CACHE_LINE) | 1) * CACHE_LINE
    memory = np.zeros(count * stride + CACHE_LINE, np.uint8)
    first = -memory.__array_interface__["data"][0] % CACHE_LINE
    return [memory[start : start + size].view(dtype) for start in range(first, first + count * stride, stride)]


def _marked(first: Array, *others: Array) -> Array:
    """`first`, as far as the pass is concerned. To XLA it is a new array that depends on them all."""
    return jax.ffi.ffi_call(_MARK, jax.ShapeDtypeStruct(first.shape, first.dtype))(first, *others)


def owned(argument: Array) -> Array:
    """It may go only into the state of a loop. What the loop leaves there stays in the argument."""
    return _marked(argument)


def kept(result: Array, *state: Array) -> Array:
    """The result, which keeps XLA from dropping the rest of the loop's state as unused."""
    return _marked(result, *state)


def _unmark(module: Any) -> None:
    kinds = _hlo.HloOpcode
    for computation in module.computations():
        for step in computation.instructions():
            if step.opcode == kinds.kCustomCall and _MARK in step.to_string():
                source, *others = step.operands()
                if not others and any(user.opcode == kinds.kCopy for user in step.users()):
                    raise AssertionError("XLA has copied a plane on its way into the loop, so writes would be lost")
                computation.replace_instruction(step, source)


def _stays_in_place(module: Any, plane_lengths: Sequence[int]) -> bool:
    """Whether nothing of these lengths is ever made, other than by changing a part of one."""
    lengths = "|".join(map(str, set(plane_lengths)))
    text = module.to_string(_hlo.HloPrintOptions.short_parsable())
    if not _IN_PLACE.issuperset(re.findall(rf"= \w+\[(?:1,)*(?:{lengths})(?:,1)*\]\S* ([\w-]+)\(", text)):
        return False
    fused = re.findall(r"^\S*fused_\S* .*?^}", text, re.MULTILINE | re.DOTALL)
    return all(len(re.findall(rf"\[(?:{lengths})\]\S* dynamic-update-slice\(", body)) <= 1 for body in fused)


def _options(overrides: Mapping[str, Any], unrolls: bool) -> Any:
    def field(key: bytes, contents: bytes) -> bytes:
        return key + bytes([len(contents)]) + contents

    # Python has no setter for executable_build_options.debug_options.xla_backend_extra_options: fields 3, 3 and 500.
    rolled = field(b"\x1a", field(b"\x1a", field(b"\xa2\x1f", field(b"\x0a", b"xla_cpu_disable_loop_unrolling"))))
    options = _jax.CompileOptions.ParseFromString(_jax.CompileOptions().SerializeAsString() + rolled * (not unrolls))
    options.env_option_overrides = [*overrides.items(), *_QUICK_TO_COMPILE.items()]
    return options


class Client:
    """A CPU device of our own, on which a program runs in the thread that calls it."""

    def __init__(self, threads: int) -> None:
        # Its pool has a thread for each device, so workers that wait for one another cannot fill it.
        make_client: Any = xla_client.make_cpu_client
        self._client = make_client(asynchronous=False, num_devices=threads)
        self.device: Any = self._client.devices()[0]
        self._devices = _jax.DeviceList((self.device,))
        self._sharding = jax.sharding.make_single_device_sharding(self.device)

    def view(self, array: NDArray[Any]) -> Any:
        """Of a flat array that starts on a cache line."""
        aval = jax.core.ShapedArray(array.shape, array.dtype)
        view = _jax.batched_device_put(aval, self._sharding, [array], [self.device], True, enable_x64=True)
        if view.unsafe_buffer_pointer() != array.__array_interface__["data"][0]:
            raise AssertionError("XLA has copied a plane that it was to view, so writes would be lost")
        return view

    def compile(
        self, lowered: Any, options: Mapping[str, Any], unrolls: bool, shared: Sequence[int]
    ) -> tuple[Any, bool]:
        """A loaded executable, and whether several threads may run it on planes of the `shared` lengths."""
        with self.unmarking(shared) as verdicts:
            loaded = self._client.compile_and_load(lowered.compiler_ir(), self._devices, _options(options, unrolls))
        return loaded, any(verdicts)

    @contextlib.contextmanager
    def unmarking(self, shared: Sequence[int] = ()) -> Iterator[list[bool]]:
        """Our pass is in XLA's pipeline meanwhile."""
        verdicts = []

        def transform(serialised: bytes) -> bytes | None:
            if _MARK.encode() not in serialised:  # Another thread's.
                return None
            module = _hlo.HloModule.from_serialized_hlo_module_proto(serialised)
            _unmark(module)
            verdicts.append(bool(shared) and _stays_in_place(module, shared))
            transformed: bytes = module.as_serialized_hlo_module_proto()
            return transformed

        with _compiling:
            xla.register_hlo_module_transformation(transform, name=_MARK, platforms="cpu")
            try:
                yield verdicts
            finally:
                xla.clear_hlo_module_transformation(_MARK, platforms="cpu")

    def load(self, serialised: bytes) -> Any | None:
        try:
            return self._client.deserialize_executable(serialised, self._devices, None)
        except jax.errors.JaxRuntimeError:
            return None


client_for = functools.cache(Client)
